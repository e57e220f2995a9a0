package compare

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
	"time"

	"tailrace/internal/broker"
)

// Content is what a consumer gets of a record, apart from its timestamp.
type Content struct {
	Key, Value []byte
	Headers    []broker.Header
}

// release is Debezium's, as source.version has it.
var release = regexp.MustCompile(`\d\.\d+\.\d+\.Final(?:-redhat-\d+)?`)

// anyRelease returns a copy that does not tell the release, which comes after the document.
func anyRelease(data []byte) []byte {
	at := bytes.LastIndex(data, []byte(".Final"))
	if at < 0 {
		return bytes.Clone(data)
	}
	start := max(0, at-len("0.00.00"))
	return slices.Concat(data[:start], release.ReplaceAllLiteral(data[start:], []byte("x.x.x.Final")))
}

const runIDHeader = "__debezium.context.runId"

// lasting returns a copy without what changes whenever a connector is restarted or upgraded.
func (c Content) lasting() Content {
	kept := Content{Key: bytes.Clone(c.Key), Value: anyRelease(c.Value)}
	for _, header := range c.Headers {
		if header.Key == runIDHeader {
			header.Value = nil
		}
		kept.Headers = append(kept.Headers, broker.Header{Key: header.Key, Value: anyRelease(header.Value)})
	}
	return kept
}

// clock is the time during which Tailrace made its records. Every change is older, so a
// number in that span is the time of processing, whatever field a transform has put it in.
type clock struct{ from, to time.Time }

// longest is the length of a time in nanoseconds.
const longest = 19

// width returns the length of the time of processing that starts at data[at], or 0.
// It is in milli-, micro- or nanoseconds, and in digits or in the varint of Avro or Protobuf.
func (c clock) width(data []byte, at int) int {
	holds := func(number int64) bool {
		return slices.ContainsFunc([]int64{1e6, 1e3, 1}, func(unit int64) bool {
			return c.from.UnixNano()/unit <= number && number <= c.to.UnixNano()/unit
		})
	}
	ahead := data[at:min(len(data), at+longest)]
	digits := len(ahead) - len(bytes.TrimLeft(ahead, "0123456789"))
	if number, err := strconv.ParseInt(string(ahead[:digits]), 10, 64); err == nil && holds(number) {
		return digits
	}
	if number, size := binary.Uvarint(ahead); size > 0 && (holds(int64(number)) || holds(int64(number>>1))) {
		return size
	}
	return 0
}

// mismatch returns the first place at which two texts differ in more than the time of processing, or -1.
func (c clock) mismatch(ours, theirs []byte) int {
	for at := 0; at < max(len(ours), len(theirs)); at++ {
		if at >= min(len(ours), len(theirs)) {
			return at
		}
		if ours[at] == theirs[at] {
			continue
		}
		end := at
		for start := max(0, at-longest+1); start <= at; start++ {
			end = max(end, start+c.width(ours, start))
		}
		if end == at || end > len(theirs) {
			return at
		}
		at = end - 1
	}
	if (ours == nil) != (theirs == nil) {
		return 0
	}
	return -1
}

// part is the piece in which two records differ.
type part struct {
	name         string
	ours, theirs []byte
	at           int
}

// firstDifference returns nil for records that are equal.
func (c clock) firstDifference(ours, theirs Content) *part {
	if at := c.mismatch(ours.Key, theirs.Key); at >= 0 {
		return &part{"key", ours.Key, theirs.Key, at}
	}
	if at := c.mismatch(ours.Value, theirs.Value); at >= 0 {
		return &part{"value", ours.Value, theirs.Value, at}
	}
	ourHeaders, theirHeaders := headerText(ours.Headers), headerText(theirs.Headers)
	if at := c.mismatch(ourHeaders, theirHeaders); at >= 0 {
		return &part{"headers", ourHeaders, theirHeaders, at}
	}
	return nil
}

func headerText(headers []broker.Header) (text []byte) {
	for i, header := range headers {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = append(append(append(text, header.Key...), '='), header.Value...)
	}
	return text
}
