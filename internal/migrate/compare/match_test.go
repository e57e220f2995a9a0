package compare

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"tailrace/internal/broker"
	"tailrace/internal/change"
)

var (
	epoch    = time.Unix(1_800_000_000, 0)
	checking = clock{epoch.Add(time.Hour), epoch.Add(time.Hour + time.Second)}
)

type published struct {
	place
	Content
}

// scene is some changes, Tailrace's records of them, and those of a connector that agrees.
type scene struct {
	ours   []*replayed
	theirs []published
	unseen int
}

func content(key, version int, processed time.Time, runID string) Content {
	return Content{
		Key:     fmt.Append(nil, key),
		Value:   fmt.Appendf(nil, `{"v":%d,"ts_ms":%d}`, version, processed.UnixMilli()),
		Headers: []broker.Header{{Key: runIDHeader, Value: []byte(runID)}},
	}
}

// drawScene gives the connector a snapshot, lag, duplicates, later changes and lookups of its own.
func drawScene(t *rapid.T, outdating bool) (s scene) {
	lag := time.Duration(rapid.IntRange(1, 5000).Draw(t, "lag")) * time.Millisecond
	publish := func(key, version int, at time.Time) {
		s.theirs = append(s.theirs, published{place{topic: "t", partition: key % 2, offset: int64(len(s.theirs)), time: at, settled: true}, content(key, version, at, "theirs")})
	}
	publish(0, -1, epoch)
	for i := range rapid.IntRange(3, 30).Draw(t, "changes") {
		key, at := rapid.IntRange(0, 4).Draw(t, "key"), epoch.Add(time.Duration(i+1)*time.Second)
		ours := &replayed{Content: content(key, i, checking.from, "ours").lasting(), topic: "t", partition: key % 2, position: change.At(bson.Timestamp{T: uint32(at.Unix())})}
		switch kind := rapid.IntRange(0, 5).Draw(t, "kind"); {
		case kind == 0 && outdating:
			ours.outdated = true
			publish(key, 1000+i, at.Add(lag))
		case kind == 1 && outdating:
			s.unseen++
			publish(key, 1000+i, at.Add(lag))
			continue
		case kind == 2 && outdating:
			publish(key, i, at.Add(lag))
			fallthrough
		default:
			publish(key, i, at.Add(lag))
		}
		s.ours = append(s.ours, ours)
	}
	publish(1, 2000, checking.to)
	return s
}

func (s scene) judge() verdict {
	m := newMatcher(s.ours, checking, epoch, s.unseen)
	slices.SortStableFunc(s.theirs, func(a, b published) int { return a.partition - b.partition })
	for _, record := range s.theirs {
		m.see(&record.place, record.lasting())
	}
	return m.judge()
}

func TestConnectorThatAgreesShowsNoDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScene(t, true)
		if behind := rapid.IntRange(0, len(s.theirs)-1).Draw(t, "behind"); behind > 0 {
			s.theirs = s.theirs[:len(s.theirs)-behind]
		} else if !slices.ContainsFunc(s.ours, func(r *replayed) bool { return !r.outdated }) {
			return
		}
		v := s.judge()
		if v.Equal > 0 && (v.ours != nil || v.theirs != nil || v.Equal+v.Outdated+v.Pending != len(s.ours)) {
			t.Fatalf("%+v of %d records", v, len(s.ours))
		}
	})
}

func TestOneRecordThatDiffersIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawScene(t, false)
		at := rapid.IntRange(1, len(s.ours)-2).Draw(t, "at")
		ours, theirs := s.ours[at], &s.theirs[at+1]
		offset := theirs.offset
		switch fault := rapid.SampledFrom([]string{"value", "tombstone", "key", "header", "partition", "missing", "surplus"}).Draw(t, "fault"); fault {
		case "value":
			theirs.Value[len(`{"v"`)] = ' '
		case "tombstone":
			theirs.Value = nil
		case "key":
			theirs.Key, offset = []byte("other"), -1
		case "header":
			theirs.Headers = nil
		case "partition":
			ours.partition = 2
		case "missing":
			s.theirs, offset = slices.Delete(s.theirs, at+1, at+2), -1
		case "surplus":
			s.ours, ours = slices.Delete(s.ours, at, at+1), nil
		}
		if v := s.judge(); v.ours != ours || offset >= 0 && (v.theirs == nil || v.theirs.offset != offset) {
			t.Fatalf("the verdict is %+v, not %+v and the offset %d", v, ours, offset)
		}
	})
}

func TestOnlyTheTimeOfProcessingMayDiffer(t *testing.T) {
	now, then, older := checking.from.Add(time.Millisecond), epoch, epoch.Add(-time.Second)
	for name, spell := range map[string]func(time.Time) []byte{
		"milliseconds": func(at time.Time) []byte { return fmt.Append(nil, at.UnixMilli()) },
		"nanoseconds":  func(at time.Time) []byte { return fmt.Append(nil, at.UnixNano()) },
		"Avro":         func(at time.Time) []byte { return binary.AppendVarint(nil, at.UnixMicro()) },
		"Protobuf":     func(at time.Time) []byte { return binary.AppendUvarint(nil, uint64(at.UnixMilli())) },
	} {
		record := func(changed, processed time.Time) []byte {
			return slices.Concat([]byte("a"), spell(changed), []byte("b"), spell(processed), []byte("c"))
		}
		if at := checking.mismatch(record(then, now), record(then, then)); at >= 0 {
			t.Errorf("%s: the time of processing differs at %d", name, at)
		}
		if checking.mismatch(record(then, now), record(older, then)) < 0 {
			t.Errorf("%s: the time of the change is passed over", name)
		}
	}
	if checking.mismatch([]byte{}, nil) < 0 {
		t.Error("an empty value equals a tombstone")
	}
}

func TestDebeziumsReleaseIsNoDifference(t *testing.T) {
	source := func(release string) Content {
		return Content{Value: []byte(`{"version":"` + release + `","connector":"mongodb"}`), Headers: []broker.Header{{Key: "__version", Value: []byte(release)}}}.lasting()
	}
	if part := checking.firstDifference(source("3.6.1.Final"), source("3.2.10.Final-redhat-00001")); part != nil {
		t.Errorf("they differ in %+v", part)
	}
}

func TestExcerptHoldsNoControlCharacter(t *testing.T) {
	if got := excerpt([]byte(strings.Repeat("é", 100)+"\x1b[2J"+strings.Repeat("é", 200)), 201); strings.Contains(got, "\x1b") || !strings.Contains(got, `é\x1b[2Jé`) || len(got) > 300 {
		t.Error(got)
	}
}
