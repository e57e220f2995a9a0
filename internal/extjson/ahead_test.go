package extjson

import (
	"bytes"
	"runtime"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"pgregory.net/rapid"

	"tailrace/internal/extjson/bsontest"
)

func padded(document bsoncore.Document, padding int) bsoncore.Document {
	return bsoncore.NewDocumentBuilder().AppendDocument("d", document).AppendString("padding", strings.Repeat("x", padding)).Build()
}

func TestConvertingAheadChangesNoResult(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	var ahead Ahead // one for all sequences, most of which are left unfinished
	defer ahead.End()
	rapid.Check(t, func(t *rapid.T) {
		type step struct {
			dialect         *Dialect
			document        bsoncore.Document
			passed, changed bool
		}
		rarely := rapid.SampledFrom([]bool{false, false, false, true})
		steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
			document := padded(bsontest.Documents(1).Draw(t, "document"), rapid.SampledFrom([]int{0, 30_000, 70_000, largestAhead}).Draw(t, "padding"))
			if rarely.Draw(t, "malformed") {
				document[len(document)-1] = 1
			}
			return step{rapid.SampledFrom([]*Dialect{Relaxed, Canonical, nil}).Draw(t, "dialect"), document, rarely.Draw(t, "passed"), rarely.Draw(t, "changed")}
		}), 0, 60).Draw(t, "steps")

		ahead.Begin(len(steps), func(i int) (*Dialect, bsoncore.Document) { return steps[i].dialect, steps[i].document })
		for i, s := range steps[:rapid.IntRange(0, len(steps)).Draw(t, "turns")] {
			if s.passed {
				continue
			}
			ahead.Turn(i)
			if s.changed {
				s.document[len(s.document)-3] ^= 1
			}
			want, wantExact, err := Relaxed.AppendDocument(nil, s.document)
			got, exact, found := ahead.Converted(Relaxed, s.document)
			if expected := s.dialect == Relaxed && !s.changed && err == nil && len(s.document) <= largestAhead; expected && !found {
				t.Fatalf("document %d was not converted ahead", i)
			}
			if found && (err != nil || exact != wantExact || !bytes.Equal(got, want)) {
				t.Fatalf("document %d became %.200s, exact: %t; want %.200s, %t, %v", i, got, exact, want, wantExact, err)
			}
		}
	})
}

func TestManySequencesShareABoundOnMemory(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	document, asked := padded(bsontest.Parse("{}"), chunkBytes), 0
	begin := func() *Ahead {
		ahead := new(Ahead)
		ahead.Begin(100, func(int) (*Dialect, bsoncore.Document) {
			asked++
			return Relaxed, document
		})
		ahead.Turn(0)
		t.Cleanup(ahead.End)
		return ahead
	}
	first := begin()
	for range 50 {
		begin()
	}
	if asked != 2*mostChunks {
		t.Errorf("%d documents are held", asked)
	}
	first.End()
	if _, _, found := begin().Converted(Relaxed, document); !found {
		t.Error("a sequence that has ended keeps its share")
	}
}
