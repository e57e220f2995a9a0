package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// StoredWorker is the part of a worker's checkpoint that tests of ownership look at.
type StoredWorker struct {
	Position string
	Run      int // rises with each start, from a number that the clock gives
	Starts   int // how often the worker has started
	Stopped  bool
	Report   struct{ Owner, Activity string }
}

// Owners follows the committed checkpoints of a scenario's workers.
type Owners struct {
	s      *Scenario
	reader *Reader
}

// Owners starts to follow the checkpoint topic.
func (s *Scenario) Owners() *Owners { return &Owners{s: s, reader: s.Reader(s.CheckpointTopic)} }

// Workers returns each worker's latest checkpoint, by the worker's name.
func (o *Owners) Workers() map[string]StoredWorker {
	o.s.T.Helper()
	workers := map[string]StoredWorker{}
	records := o.reader.Read()
	for key, record := range Latest(records) {
		if name, found := strings.CutPrefix(key, o.s.Name+"/worker/"); found && record.Value != nil {
			first := records[slices.IndexFunc(records, func(r Record) bool { return string(r.Key) == key })]
			worker := o.parse(record)
			worker.Starts = worker.Run - o.parse(first).Run
			workers[name] = worker
		}
	}
	return workers
}

func (o *Owners) parse(record Record) StoredWorker {
	var envelope struct{ Record StoredWorker }
	Must(o.s.T, json.Unmarshal(record.Value, &envelope))
	return envelope.Record
}

// Await waits until a bridge runs exactly so many workers, and returns their names.
func (o *Owners) Await(bridge *Bridge, count int) (names []string) {
	o.s.T.Helper()
	bridge.Until(fmt.Sprint("it runs ", count, " workers"), func() error {
		workers := o.Workers()
		names = nil
		for name, worker := range workers {
			if bridge.is(worker.Report.Owner) && worker.Report.Activity == "running" && !worker.Stopped {
				names = append(names, name)
			}
		}
		if len(names) != count {
			return fmt.Errorf("its pid is %d, and the workers are %+v", bridge.PID(), workers)
		}
		return nil
	})
	return names
}

// is reports whether host:pid names this bridge.
func (b *Bridge) is(instance string) bool {
	return strings.HasSuffix(instance, fmt.Sprint(":", b.PID()))
}

// Expel removes a bridge from the scenario's group, as the coordinator does when
// its session times out, and so spares a test that wait. A group that is in a
// rebalance does not say who its members are, and is left to the timeout.
func (s *Scenario) Expel(bridge *Bridge) {
	s.T.Helper()
	describe, leave := kmsg.NewPtrDescribeGroupsRequest(), kmsg.NewPtrLeaveGroupRequest()
	leave.Group = "tailrace." + s.Name
	if bridge.Command[1] == "apply" {
		leave.Group += ":apply"
	}
	describe.Groups = []string{leave.Group}
	described, err := describe.RequestWith(s.T.Context(), s.Kafka)
	Must(s.T, err)
	for _, member := range described.Groups[0].Members {
		var claim struct{ Instance string }
		if json.Unmarshal(member.ProtocolMetadata, &claim) == nil && bridge.is(claim.Instance) {
			leave.Members = []kmsg.LeaveGroupRequestMember{{MemberID: member.MemberID}}
			_, err := leave.RequestWith(s.T.Context(), s.Kafka)
			Must(s.T, err)
		}
	}
}

// Crash kills a bridge and expels it.
func (s *Scenario) Crash(bridge *Bridge) {
	s.T.Helper()
	bridge.Kill()
	s.Expel(bridge)
}

// After matches what then does, once first has matched an earlier request.
func After(first, then Match) Match {
	seen := false
	return func(request kmsg.Request) bool {
		if seen {
			return then(request)
		}
		seen = first(request)
		return false
	}
}
