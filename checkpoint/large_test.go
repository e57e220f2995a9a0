//go:build e2e

package checkpoint

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/change"
	"tailrace/sink"
)

// BenchmarkLoad reads a log of 1 GB of single checkpoints, each in its own transaction, without and with an index.
func BenchmarkLoad(b *testing.B) {
	cluster := harness.StartKafka(b, stack.KafkaOptions{FullSpeed: true, Properties: map[string]string{"log.index.size.max.bytes": "10485760"}})
	s := harness.New(b, harness.OnKafka(cluster.Brokers()))
	s.CreateTopic(s.CheckpointTopic, 1, "cleanup.policy=compact", "min.compaction.lag.ms=86400000")
	position := change.Position("826B39CFF3000000022B042C0100296E5A1004A1B2C3D4E5F60718293A4B5C6D7E8F90463C6F7065726174696F6E54797065003C696E7365727400000004")
	changes := Changes{Workers: map[string]*Worker{"shop.orders": {Position: position, Published: position,
		Report: Report{Owner: "app1:26138", Time: time.Now(), Activity: Running, OplogStart: time.Now()}}}}
	commit(s, storeOn(s, s.Brokers), changes)
	load(s, storeOn(s, s.Brokers)) // which waits for the marker
	cluster.Nodes[0].Stop()
	repeatLog(b, filepath.Join(cluster.Dir, "kafka-1", s.CheckpointTopic+"-0"), 1e9)
	harness.Must(b, cluster.Nodes[0].Start(b.Context()))
	running := storeOn(s, s.Brokers)
	load(s, running)

	coldLoad := func(b *testing.B) {
		for b.Loop() {
			if state := load(s, storeOn(s, s.Brokers)); state.Workers["shop.orders"].Position != position {
				b.Fatalf("%+v", state)
			}
		}
	}
	b.Run("whole", coldLoad)
	producer, err := sink.Open(b.Context(), running.client, s.Name, sink.LZ4)
	harness.Must(b, err)
	harness.Must(b, Commit(b.Context(), producer, running.Records(changes)))
	b.Run("indexed", coldLoad)
}

// repeatLog fills a stopped broker's segment with copies of its batches of one record, at rising offsets.
func repeatLog(b *testing.B, dir string, size int) {
	segment := filepath.Join(dir, "00000000000000000000.log")
	batches, err := os.ReadFile(segment)
	harness.Must(b, err)
	log := make([]byte, 0, size+len(batches))
	for len(log) < size {
		log = append(log, batches...)
	}
	for at, offset := 0, uint64(0); at < len(log); offset++ {
		binary.BigEndian.PutUint64(log[at:], offset)
		at += 12 + int(binary.BigEndian.Uint32(log[at+8:]))
	}
	indexes, err := filepath.Glob(filepath.Join(dir, "0*"))
	harness.Must(b, err)
	for _, file := range indexes { // the broker builds them again
		harness.Must(b, os.Remove(file))
	}
	harness.Must(b, os.WriteFile(segment, log, 0o600))
	b.Logf("%d bytes a checkpoint", len(batches))
}
