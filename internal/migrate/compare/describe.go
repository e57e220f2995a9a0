package compare

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"tailrace/internal/broker"
)

// describe puts a verdict's difference into words.
func (c *Check) describe(ctx context.Context, v verdict, clock clock) (string, error) {
	if v.theirs == nil && v.ours == nil {
		return "", nil
	}
	if v.theirs == nil {
		return fmt.Sprintf("For a change of %s, Tailrace would publish a record that topic %s lacks:\n%s", when(v.ours.position), v.ours.topic, v.ours.Content), nil
	}
	at := v.theirs
	record, err := c.first(ctx, at.topic, at.partition, broker.Span{Start: at.offset, End: at.offset + 1})
	if err != nil {
		return "", err
	}
	where := fmt.Sprintf("topic %s, partition %d, offset %d", at.topic, at.partition, at.offset)
	if record == nil { // Kafka has deleted it meanwhile
		return "The first difference was at " + where + ".", nil
	}
	theirs := Content{record.Key, record.Value, record.Headers}
	if v.ours == nil {
		return fmt.Sprintf("The connector has published a record that Tailrace would not, at %s:\n%s", where, theirs), nil
	}
	part := clock.firstDifference(v.ours.Content, theirs)
	if part == nil {
		return fmt.Sprintf("The record at %s would go to partition %d:\n%s", where, v.ours.partition, theirs), nil
	}
	return fmt.Sprintf("The record at %s differs in its %s, at byte %d. Its change is of %s, and its key is %s.\n  connector: %s\n  tailrace:  %s",
		where, part.name, part.at, when(v.ours.position), excerpt(theirs.Key, 0), excerpt(part.theirs, part.at), excerpt(part.ours, part.at)), nil
}

func (c Content) String() string {
	return fmt.Sprintf("  key:   %s\n  value: %s", excerpt(c.Key, 0), excerpt(c.Value, 0))
}

// excerpt shows the bytes around a place, and lets none of them act on a terminal.
func excerpt(data []byte, at int) string {
	const before, length = 60, 240
	if data == nil {
		return "(null)"
	}
	start := max(0, at-before)
	end := min(len(data), start+length)
	text := string(data[start:end])
	if utf8.Valid(data) {
		text = strings.ToValidUTF8(text, "") // without the halves of characters at its ends
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		text = strconv.Quote(text)
	}
	if start > 0 {
		text = "…" + text
	}
	if end < len(data) {
		text += "…"
	}
	return text
}
