//go:build e2e

package sink

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"tailrace/e2e/stack"
)

func TestLZ4IsWithinATenthOfTheReferenceLibrarysSize(t *testing.T) {
	program, err := stack.LZ4(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	repetitive := events(600)
	for i := range repetitive {
		repetitive[i].Value = fmt.Appendf(nil, `{"number":%d,"text":%q}`, i, strings.Repeat("the order waits for its payment ", 30))
	}
	for name, records := range map[string][]record{"orders": events(600), "repetitive documents": repetitive} {
		set, topic := NewRecordSet(), &Topic{Name: "t", MaxBytes: 64 << 20}
		for _, r := range records {
			set.Add(topic, 0, r.Key, r.Value, r.Headers)
		}
		batch := set.queues[0].batches[0]
		// These are librdkafka's default level and block size.
		reference := exec.CommandContext(t.Context(), program, "-1", "-B4", "--no-frame-crc", "--stdout")
		reference.Stdin = bytes.NewReader(batch.plain.bytes[recordsStart:])
		frame, err := reference.Output()
		if err != nil {
			t.Fatal(err)
		}
		if ours := batch.pack(compressors[LZ4], topic.MaxBytes) - headerSize; ours > len(frame)*11/10 {
			t.Errorf("%s take %d bytes, and %d with the reference library", name, ours, len(frame))
		}
	}
}
