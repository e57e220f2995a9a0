package sink

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"tailrace/internal/broker"
)

var codecs = []Codec{LZ4, Snappy, Zstd, Gzip, None}

type record struct {
	Key, Value []byte
	Headers    []broker.Header
}

func noise(seed uint64, size int) []byte {
	bytes := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(bytes)
	return bytes
}

var anyRecord = rapid.Custom(func(t *rapid.T) record {
	field := rapid.OneOf(rapid.Just([]byte(nil)), rapid.Custom(func(t *rapid.T) []byte {
		return noise(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(0, 300).Draw(t, "size"))
	}))
	r := record{Key: field.Draw(t, "key"), Value: field.Draw(t, "value")}
	for range rapid.IntRange(0, 2).Draw(t, "headers") {
		r.Headers = append(r.Headers, broker.Header{Key: rapid.String().Draw(t, "name"), Value: field.Draw(t, "header")})
	}
	return r
})

// unpack reads a stamped batch with franz-go.
func unpack(t rapid.TB, stamped []byte) (records []record) {
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(stamped[prefixSize:]); err != nil {
		t.Fatal(err)
	}
	if uint32(batch.CRC) != crc32.Checksum(stamped[prefixSize+21:], castagnoli) {
		t.Fatal("wrong checksum")
	}
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{},
		&kmsg.FetchResponseTopicPartition{RecordBatches: stamped[prefixSize:]}, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		t.Fatal(fetched.Err)
	}
	for i, r := range fetched.Records {
		if r.Offset != int64(i) {
			t.Fatalf("record %d has offset %d", i, r.Offset)
		}
		records = append(records, recordOf(r))
	}
	return records
}

func recordOf(r *kgo.Record) record {
	converted := record{Key: r.Key, Value: r.Value}
	for _, header := range r.Headers {
		converted.Headers = append(converted.Headers, broker.Header(header))
	}
	return converted
}

func TestBatchesKeepEveryRecordWithinTheTopicsLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic := &Topic{Name: "t", MaxBytes: rapid.IntRange(100, 40000).Draw(t, "limit")}
		records := rapid.SliceOfN(anyRecord, 1, 200).Draw(t, "records")
		compressor := compressors[rapid.SampledFrom(codecs).Draw(t, "codec")]
		set := NewRecordSet()
		defer set.release()
		for _, r := range records {
			set.Add(topic, 0, r.Key, r.Value, r.Headers)
		}
		queue, size := set.queues[0], 0
		for _, batch := range queue.batches {
			size += batch.size() - headerSize
		}
		if size != set.Size() || len(records) != set.Len() {
			t.Fatalf("%d records in %d bytes are counted as %d in %d", len(records), size, set.Len(), set.Size())
		}
		if queue.batches[0].count > 1 && rapid.Bool().Draw(t, "split") {
			queue.split()
		}
		var got []record
		for _, batch := range queue.batches {
			packed := batch.pack(compressor, topic.MaxBytes)
			got = append(got, unpack(t, batch.stamp(identity{1, 2}, 3, 0, time.Now()))...)
			last := got[len(got)-1]
			if packed > topic.MaxBytes && (batch.count > 1 || topic.Fits(last.Key, last.Value, last.Headers)) {
				t.Fatalf("a batch of %d records that fit takes %d bytes", batch.count, packed)
			}
		}
		if diff := cmp.Diff(records, got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func FuzzLZ4FramesAreThoseOfJavasProducer(f *testing.F) {
	f.Add([]byte("abcabcabcabcabcabcabcabcabc"), uint16(5000))
	f.Add([]byte{0}, uint16(65535))
	f.Add(noise(1, 70000), uint16(1))
	f.Add(append(noise(2, 300), make([]byte, 300)...), uint16(400))
	for size := range 20 {
		f.Add(make([]byte, size), uint16(0))
	}
	f.Fuzz(func(t *testing.T, piece []byte, repeats uint16) {
		plain := bytes.Repeat(piece, 1+int(repeats)%(1+(1<<20)/max(len(piece), 1)))
		frame := newBuffer(0)
		if err := compressLZ4(frame, plain); err != nil {
			t.Fatal(err)
		}
		got, err := kgo.DefaultDecompressor().Decompress(frame.bytes, kgo.CodecLz4)
		if err != nil || !bytes.Equal(plain, got) {
			t.Fatalf("%d bytes came back as %d: %v", len(plain), len(got), err)
		}
		if javas := "\x04\x22\x4d\x18\x60\x40\x82"; !bytes.HasPrefix(frame.bytes, []byte(javas)) {
			t.Fatalf("the frame begins with %x, and not as one of independent 64 KiB blocks", frame.bytes[:len(javas)])
		}
	})
}

func TestOnlyALargeSetIsCompressedBeforeItsSend(t *testing.T) {
	producer, topic := &Producer{compressor: compressors[LZ4]}, &Topic{Name: "t", MaxBytes: 100_000}
	for count, early := range map[int]bool{3: false, 1200: true} {
		set, want := producer.NewRecordSet(), map[int][]record{}
		for i, r := range events(count) {
			set.Add(topic, i%3, r.Key, r.Value, r.Headers)
			want[i%3] = append(want[i%3], r)
		}
		set.Seal()
		set.compressing.Wait()
		got := map[int][]record{}
		for _, queue := range set.queues {
			for _, batch := range queue.batches {
				if (batch.packed != nil) != early {
					t.Fatalf("of %d records, a batch is compressed: %t", count, !early)
				}
				batch.pack(producer.compressor, queue.limit)
				got[queue.partition] = append(got[queue.partition], unpack(t, batch.stamp(identity{1, 2}, 3, 0, time.Now()))...)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Fatal(diff)
		}
	}
}

func TestPartitionIsJavas(t *testing.T) {
	java := kgo.StickyKeyPartitioner(nil).ForTopic("t")
	rapid.Check(t, func(t *rapid.T) {
		key, count := append([]byte{}, rapid.SliceOf(rapid.Byte()).Draw(t, "key")...), rapid.IntRange(1, 1000).Draw(t, "count")
		if got, want := Partition(key, count), java.Partition(&kgo.Record{Key: key}, count); got != want {
			t.Fatalf("partition %d, want %d", got, want)
		}
	})
}

func TestSequencesHaveNoGapsAndWrapAsTheBrokersDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		numbers, totals := sequences{}, map[destination]int64{}
		for range rapid.IntRange(1, 50).Draw(t, "batches") {
			to := destination{rapid.SampledFrom([]string{"a", "b"}).Draw(t, "topic"), rapid.IntRange(0, 1).Draw(t, "partition")}
			count := rapid.IntRange(1, math.MaxInt32).Draw(t, "records")
			numbers.advance(to, count)
			totals[to] += int64(count)
			for to, total := range totals {
				if want := total % (math.MaxInt32 + 1); int64(numbers[to]) != want {
					t.Fatalf("%v is at %d after %d records, want %d", to, numbers[to], total, want)
				}
			}
		}
	})
}

func TestHugeBuffersAreNotPooled(t *testing.T) {
	newBuffer(20 << 20).release()
	for _, capacity := range append(capacities, 20<<20) {
		if got := newBuffer(capacity); cap(got.bytes) != capacity {
			t.Fatalf("asked for %d bytes, got %d", capacity, cap(got.bytes))
		}
	}
	if largest := capacities[len(capacities)-1]; largest > largestPooled {
		t.Fatalf("buffers of %d bytes are pooled", largest)
	}
}

// events returns change events of about 1.3 KB, whose documents mix words and identifiers.
func events(count int) (records []record) {
	random := rand.New(rand.NewPCG(1, 2))
	words := make([]string, 200)
	for i := range words {
		words[i] = fmt.Sprintf("%x", noise(uint64(i), 2+i%3))
	}
	for i := range count {
		id := fmt.Sprintf(`{"$oid":"65f1a2b3c4d5e6f7a8%06x"}`, i)
		token := fmt.Sprintf("8265F1A2B3%08X2B042C0100296E5A1004A1B2C3D4E5F60718293A4B5C6D7E8F90463C6F7065726174696F6E54797065003C696E736572740046646F63756D656E744B65790046645F6964006465F1A2B3C4D5E6F7A8%06X000004", i, i)
		value := fmt.Appendf(nil, `{"_id":{"_data":%q},"operationType":"insert","clusterTime":{"$timestamp":{"t":1710334643,"i":%d}},"fullDocument":{"_id":%s,"items":[`, token, i, id)
		for range 8 {
			value = fmt.Appendf(value, `{"sku":"SKU-%06d","name":"%s %s %s","quantity":%d,"price":%.2f,"inStock":true},`,
				random.IntN(1e6), words[random.IntN(200)], words[random.IntN(200)], words[random.IntN(200)], random.IntN(9), random.Float64()*100)
		}
		value = fmt.Appendf(value, `{}]},"ns":{"db":"shop","coll":"orders"},"documentKey":{"_id":%s}}`, id)
		records = append(records, record{[]byte(`{"_id":` + id + "}"), value, []broker.Header{
			{Key: "tailrace.op", Value: []byte("insert")}, {Key: "tailrace.ns", Value: []byte("shop.orders")}, {Key: "tailrace.position", Value: []byte(token)},
		}})
	}
	return records
}

// BenchmarkRecordSet is all that the sink does for a record before the network.
func BenchmarkRecordSet(b *testing.B) {
	records, topic := events(1200), &Topic{Name: "shop.orders", MaxBytes: 64 << 20}
	for _, codec := range codecs {
		b.Run(string(codec), func(b *testing.B) {
			b.ReportAllocs()
			var plain, packed int
			for b.Loop() {
				set := NewRecordSet()
				for _, r := range records {
					set.Add(topic, Partition(r.Key, 4), r.Key, r.Value, r.Headers)
				}
				for _, queue := range set.queues {
					packed += queue.batches[0].pack(compressors[codec], queue.limit)
					queue.batches[0].stamp(identity{}, 0, 0, time.Now())
				}
				plain += set.Size()
				set.release()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(records)), "ns/record")
			b.ReportMetric(float64(plain)/float64(b.N*len(records)), "B/record")
			b.ReportMetric(float64(plain)/float64(packed), "ratio")
		})
	}
}
