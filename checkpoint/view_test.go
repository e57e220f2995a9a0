package checkpoint

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"tailrace/internal/broker"
)

// memoryLog is a partition's committed records, in order.
type memoryLog struct {
	records []broker.Record
	end     int64
	visited atomic.Int64
}

// write leaves a gap before the record, as markers and aborted records do.
func (m *memoryLog) write(gap int64, key string, value []byte) *broker.Record {
	m.records = append(m.records, broker.Record{Offset: m.end + gap, Key: []byte(key), Value: value})
	m.end += gap + 1
	return &m.records[len(m.records)-1]
}

// compact drops replaced records before an offset, and the tombstones there.
func (m *memoryLog) compact(before int64) {
	latest := map[string]int64{}
	for _, record := range m.records {
		latest[string(record.Key)] = record.Offset
	}
	m.records = slices.DeleteFunc(m.records, func(r broker.Record) bool {
		return r.Offset < before && (r.Value == nil || r.Offset < latest[string(r.Key)])
	})
}

func (m *memoryLog) from(offset int64) []broker.Record {
	at, _ := slices.BinarySearchFunc(m.records, offset, func(r broker.Record, offset int64) int { return int(r.Offset - offset) })
	return m.records[at:]
}

func (m *memoryLog) Scan(_ context.Context, _ string, _ int, from, to int64, visit func(*broker.Record) error) error {
	for _, record := range m.from(from) {
		if record.Offset >= to {
			break
		}
		m.visited.Add(1)
		if err := visit(&record); err != nil {
			return err
		}
	}
	return nil
}

func (m *memoryLog) Fetch(_ context.Context, _ string, _ int, offset int64, _ int, _ time.Duration) ([]broker.Record, int64, error) {
	records := m.from(offset)
	if len(records) <= 3 {
		return records, m.end, nil
	}
	m.visited.Add(3)
	return records[:3], records[3].Offset, nil
}

func (m *memoryLog) load(t rapid.TB, topicID string) *compactedLog {
	log := newCompactedLog(topicID)
	if err := (logScan{source: m, span: broker.Span{End: m.end}, log: log}).run(context.Background()); err != nil {
		t.Fatal(err)
	}
	return log
}

func (l *compactedLog) values() map[string]string {
	values := map[string]string{}
	for key := range l.entries {
		if key != indexKey {
			values[key] = string(l.value(key))
		}
	}
	return values
}

func forcedIndex(log *compactedLog) []byte {
	log.unindexed = indexEvery
	return log.indexIfDue()
}

func TestLogReadThroughAnIndexEqualsTheWholeLog(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic, want := &memoryLog{}, map[string]string{}
		var late []byte // an index that is committed some time after it was made
		for step := range rapid.IntRange(0, 60).Draw(t, "steps") {
			key, gap := fmt.Sprint("shop/", rapid.IntRange(0, 6).Draw(t, "key")), rapid.Int64Range(0, 3*firstWindow).Draw(t, "gap")
			switch rapid.IntRange(0, 9).Draw(t, "action") {
			case 0:
				late = forcedIndex(topic.load(t, "id"))
			case 1:
				topic.write(gap, indexKey, late)
			case 2:
				topic.compact(rapid.Int64Range(0, topic.end).Draw(t, "compacted"))
			case 3, 4:
				topic.write(gap, key, nil)
				delete(want, key)
			default:
				want[key] = fmt.Sprint(step)
				topic.write(gap, key, []byte(want[key]))
			}
		}
		if diff := cmp.Diff(want, topic.load(t, "id").values()); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestIndexSparesTheLogBeforeItUnlessItIsOfAnotherTopic(t *testing.T) {
	topic, following := &memoryLog{}, newCompactedLog("id")
	following.append(topic.write(0, "idle/plan", []byte("old")))
	const commits = 200_000
	for range commits {
		following.append(topic.write(1, "busy/worker/a", make([]byte, 400)))
		if index := following.indexIfDue(); index != nil {
			following.append(topic.write(0, indexKey, index))
		}
	}
	for id, most := range map[string]int64{"id": commits / 10, "a copy": 2 * commits} {
		topic.visited.Store(0)
		values := topic.load(t, id).values()
		if visited := topic.visited.Load(); visited > most || id != "id" && visited < commits || values["idle/plan"] != "old" || len(values) != 2 {
			t.Errorf("%s: %d keys from %d records", id, len(values), visited)
		}
	}
}

func TestLostRecordsLastUntilTheTopicHasAReadyPlan(t *testing.T) {
	ready, paused := marshal(&Plan{Hash: "a", Ready: true}), marshal(&Control{Activity: Paused})
	old, v := &memoryLog{}, newView("shop")
	old.write(0, "shop/control", paused)
	old.write(0, "shop/plan", ready)
	expect := func(when string, isReady bool, activity Activity) {
		t.Helper()
		if state := v.current(); state.Plan.Ready != isReady || state.Control.Activity != activity {
			t.Fatalf("%s: %+v", when, state)
		}
	}
	v.replace(old.load(t, "old"), 0)
	expect("at first", true, Paused)

	old.records = old.records[1:]
	v.replace(old.load(t, "old"), old.end)
	expect("cut short", false, Paused)
	v.append(old.write(0, "shop/control", paused))
	expect("stored again", true, Paused)

	fresh := &memoryLog{}
	v.replace(fresh.load(t, "new"), 0)
	expect("created again", false, Paused)
	v.append(fresh.write(0, "shop/plan", ready))
	expect("laid out by another instance", true, "")
}
