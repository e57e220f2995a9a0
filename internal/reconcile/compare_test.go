package reconcile

import (
	"hash/maphash"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"tailrace/checkpoint"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/sink"
)

const partitions = 3

// life is one key's history. Version 0 is a tombstone, or no document.
type life struct {
	Records  []int64
	Document int64
	InFlight bool // it gets a record after the topic was read
}

var lives = rapid.Custom(func(t *rapid.T) life {
	version := rapid.Int64Range(0, 2)
	return life{rapid.SliceOfN(version, 0, 3).Draw(t, "records"), version.Draw(t, "document"), rapid.IntRange(0, 4).Draw(t, "flight") == 4}
})

func (l life) fault() string {
	latest := int64(0)
	if len(l.Records) > 0 {
		latest = l.Records[len(l.Records)-1]
	}
	switch {
	case l.InFlight || latest == l.Document:
		return ""
	case latest == 0:
		return "missing"
	case l.Document == 0:
		return "extra"
	}
	return "stale"
}

// compare takes the steps of a verification.
func compare(all []life, budget int64) *Report {
	c, report := newComparison(partitions, budget), newReport(change.Namespace{}, "")
	each := func(visit func(l life, partition int, key []byte)) {
		for id, l := range all {
			visit(l, sink.Partition(keyOf(id), partitions), keyOf(id))
		}
	}
	inFlight := func(forget func(int, []byte)) {
		each(func(l life, partition int, key []byte) {
			if l.InFlight {
				forget(partition, key)
			}
		})
	}
	for more := true; more; more = c.nextSlice() {
		each(func(l life, partition int, key []byte) {
			for _, version := range l.Records {
				if c.forget(partition, key); version > 0 {
					c.record(partition, key, version<<2|digestBit)
				}
			}
		})
		each(func(l life, partition int, key []byte) {
			if l.Document > 0 {
				c.document(partition, key, func() []byte { return key }, l.Document<<2|digestBit)
			}
			if c.crowded() {
				inFlight(c.forgetSuspect)
				c.prune()
			}
		})
		inFlight(c.forget)
		c.conclude(report)
		each(func(_ life, partition int, key []byte) { c.nameExtra(partition, key, report) })
	}
	return report
}

func TestComparisonFindsExactlyTheFaultsInAnyBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all := rapid.SliceOfN(lives, 20, 80).Draw(t, "keys")
		budget := rapid.SampledFrom([]int64{0, 500, 5000, 1 << 20}).Draw(t, "budget")
		want := map[string][]string{}
		for id, l := range all {
			want[l.fault()] = append(want[l.fault()], string(keyOf(id)))
		}
		report := compare(all, budget)
		for kind, got := range map[string]Keys{"missing": report.Missing, "stale": report.Stale, "extra": report.Extra} {
			if got.Count != int64(len(want[kind])) || slices.ContainsFunc(got.First, func(key string) bool { return !slices.Contains(want[kind], key) }) {
				t.Fatalf("%s: got %+v, want %q", kind, got, want[kind])
			}
		}

		request := report.Repair()
		if request.Kind == checkpoint.Snapshot && budget < 1<<20 { // it could not name them all
			return
		}
		var copied, purged []string
		if request.Copy != nil {
			copied = texts(request.Copy.Only)
		}
		if request.Purge != nil {
			purged = texts(request.Purge.Only)
		}
		if diff := cmp.Diff([][]string{slices.Concat(want["missing"], want["stale"]), want["extra"]}, [][]string{copied, purged},
			cmpopts.SortSlices(strings.Compare), cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
		if (request.Copy != nil) != (copied != nil) || (request.Purge != nil) != (purged != nil) {
			t.Fatalf("a request that names no key applies to all: %+v", request)
		}
	})
}

func texts(list [][]byte) (all []string) {
	for _, text := range list {
		all = append(all, string(text))
	}
	return all
}

func TestRepairIsAWholeSnapshotWhereNamesWouldNotDo(t *testing.T) {
	many := compare(slices.Repeat([]life{{Records: []int64{1}}}, repairBytes/10), 1<<20)

	c, strayed := newComparison(partitions, 1<<20), newReport(change.Namespace{}, "")
	elsewhere := (sink.Partition(keyOf(1), partitions) + 1) % partitions
	c.record(elsewhere, keyOf(1), digestBit)
	c.conclude(strayed)
	c.nameExtra(elsewhere, keyOf(1), strayed)

	for name, report := range map[string]*Report{"too many keys": many, "a key in another partition": strayed} {
		if request := report.Repair(); request.Kind != checkpoint.Snapshot {
			t.Errorf("%s: it asks for a %s", name, request.Kind)
		}
	}
}

func TestDigestsAgreeExactlyWhereDocumentsDo(t *testing.T) {
	type side struct{ value, raw string }
	for _, test := range []struct {
		encoding      format.Encoding
		read, encoded side
		equal         bool
	}{
		{format.Relaxed, side{value: "{}"}, side{value: "{}"}, true},
		{format.Relaxed, side{value: `{"a":1}`}, side{value: `{"b":1}`}, false},
		{format.Relaxed, side{"\ufffd", "\xfe"}, side{"\ufffd", "\xfe"}, true},
		{format.Relaxed, side{"\ufffd", "\xfe"}, side{"\ufffd", "\xff"}, false},
		{format.Avro, side{value: "\x00\x00\x00\x00\x07a"}, side{value: "\x00\x00\x00\x00\x00a"}, true},
		{format.Avro, side{value: "\x00\x00\x00\x00\x07a"}, side{value: "\x00\x00\x00\x00\x07b"}, false},
	} {
		read, encoded := broker.Record{Value: []byte(test.read.value)}, format.Record{Value: []byte(test.encoded.value)}
		if test.read.raw != "" {
			read.Headers = []broker.Header{{Key: format.HeaderRaw, Value: []byte(test.read.raw)}}
			encoded.Headers = []format.Header{{Key: format.HeaderRaw, Value: []byte(test.encoded.raw)}}
		}
		encoder, err := Collection{Format: format.Settings{Format: format.Document, Encoding: test.encoding}}.newEncoder(nil)
		if err != nil {
			t.Fatal(err)
		}
		if d := (digester{seed: maphash.MakeSeed(), encoder: encoder, output: new(format.Output)}); (d.read(&read) == d.encoded(&encoded)) != test.equal {
			t.Errorf("%+v", test)
		}
	}
}
