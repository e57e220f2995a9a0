package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"tailrace/e2e/harness"
)

// resumeToken matches the hex text of one, which is wider than a terminal and tells a reader nothing.
var resumeToken = regexp.MustCompile(`([0-9A-F]{16})[0-9A-F]{48,}`)

// inFull returns a record's key, headers and indented value.
func inFull(record harness.Record) (string, error) {
	const margin = "\n             "
	var headers []string
	for _, header := range record.Headers {
		headers = append(headers, header.Key+"="+string(header.Value))
	}
	var value bytes.Buffer
	if err := json.Indent(&value, record.Value, margin[1:], "  "); err != nil {
		return "", fmt.Errorf("indent the value of %s: %w", record.Key, err)
	}
	text := fmt.Sprintf("    key      %s\n    headers  %s\n    value    %s", record.Key, strings.Join(headers, margin), &value)
	return resumeToken.ReplaceAllString(text, "$1…"), nil
}

// inBrief returns a record's operation and key, with the document or the fields that an update set.
func inBrief(record harness.Record) (string, error) {
	var event struct {
		FullDocument      json.RawMessage
		UpdateDescription struct{ UpdatedFields json.RawMessage }
	}
	if err := json.Unmarshal(record.Value, &event); err != nil {
		return "", fmt.Errorf("read the value of %s: %w", record.Key, err)
	}
	line := fmt.Sprintf("    %s  %s  %s", record.Op(), record.Key, string(append(event.FullDocument, event.UpdateDescription.UpdatedFields...)))
	return strings.TrimRight(line, " "), nil
}
