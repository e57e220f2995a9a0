//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

const soakSteps = 25 // in a round

// TestSoakKeepsEveryPromiseUnderRandomFaults runs episodes of random writes and faults until SOAK_TIME has passed,
// or one short episode without it. Each has the seed after the last one's. A
// seed fixes the steps; what they interrupt is up to the machine.
func TestSoakKeepsEveryPromiseUnderRandomFaults(t *testing.T) {
	t.Parallel()
	length, err := time.ParseDuration(cmp.Or(strings.TrimSpace(os.Getenv("SOAK_TIME")), "0s"))
	if err != nil {
		t.Fatalf("SOAK_TIME takes a duration such as 15m: %v", err)
	}
	first, err := strconv.ParseUint(cmp.Or(strings.TrimSpace(os.Getenv("SOAK_SEED")), fmt.Sprint(rand.Uint32())), 10, 64)
	if err != nil {
		t.Fatalf("SOAK_SEED takes a whole number: %v", err)
	}
	for mode, rules := range deliveryModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			rounds, cluster := 1, (*stack.Kafka)(nil)
			if length > 0 {
				// A lone broker that is killed can lose a transaction's marker, which no client can fix.
				rounds, cluster = 3, harness.StartKafka(t, stack.KafkaOptions{Nodes: 3})
			}
			for seed, end := first, time.Now().Add(length); !t.Failed() && (seed == first || time.Now().Before(end)); seed++ {
				t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
					s := newSoak(t, seed, mode, cluster)
					defer s.explain(seed)
					for range rounds {
						for range soakSteps {
							s.step()
						}
						s.settle(rules)
					}
					s.summarise()
					if length > 0 { // otherwise it has a test of its own
						t.Run("oplog", func(t *testing.T) { compareWithOplog(t, seed) })
					}
				})
			}
		})
	}
}

// soak is one episode: a family of collections, the instances that publish
// them, and those that apply their topics to another database.
type soak struct {
	*harness.Scenario
	t           *testing.T
	mirror      mirror
	sync        soakSync
	random      *rand.Rand
	cluster     *stack.Kafka     // nil where the broker is shared, and so must not be killed
	dead        *stack.KafkaNode // until the round settles
	diary       []string
	transfers   int // transactions that have been written to the ledger
	flowing     int // steps during which records were published
	deadLetters int // that have been written

	events, documents []*harness.Writer // by their topics' format
	writers           []*harness.Writer // those, and one that is not watched
	bridges, appliers []*soakInstance
	instances         []*soakInstance // both
	traps             []*harness.Fault
	requests          []*harness.Bridge // commands that must succeed
	unmasked          []*harness.Bridge // instances that must not run
}

// soakInstance is a place where the binary runs, with a network of its own.
type soakInstance struct {
	*harness.Bridge // nil while it is down
	name, command   string
	proxy           *harness.KafkaProxy
	settings        []string
	scope           string
	harmed          int // steps until it is healed
}

func newSoak(t *testing.T, seed uint64, mode string, cluster *stack.Kafka) *soak {
	var servers []harness.Option
	if cluster != nil {
		servers = append(servers, harness.OnKafka(cluster.Brokers()))
	}
	s := &soak{Scenario: harness.New(t, servers...), t: t, random: rand.New(rand.NewPCG(seed, 0)), cluster: cluster}
	s.writers = s.Family("events1", "events2", "documents1", "documents2", "staging")
	s.events, s.documents = s.writers[:2], s.writers[2:4]
	for i, w := range s.writers {
		w.Random, w.Padding = rand.New(rand.NewPCG(seed, uint64(i+1))), 1000
	}
	// Small record sets and a slow snapshot leave more to interrupt.
	s.Set(mode, "BUFFER=1MiB", "SNAPSHOT_RATE=500", "ENCODING=canonical", "RULE_FOLDED_MATCH="+s.NS("documents*"), "RULE_FOLDED_FORMAT=document")
	s.Set([]string{"CATCH_UP=stream", "CATCH_UP=oplog"}[seed%2])
	s.Set(s.maskSettings()...)
	s.Set(s.deadLetterSettings()...)
	s.Set(s.ledgerSettings()...)
	s.Set(s.filterSettings()...)
	s.Set(s.syncSettings()...)
	s.Set(s.routedSettings()...)
	s.Watch("events1", "events2", "documents1", "documents2", "private*", "letters", "ledger*", "sync*", "routed*")
	for _, w := range s.documents {
		w.Insert(100)
	}
	s.beginSync()
	s.Run().Stop() // every later write is owed an event
	s.bridges = s.newInstances(3, "run")
	s.mirror = s.scene().mirrorOn(s.MongoURI)
	s.appliers = s.newInstances(2, "apply", s.mirror.settings...)
	s.instances = slices.Concat(s.bridges, s.appliers)
	return s
}

// newInstances starts the first.
func (s *soak) newInstances(count int, command string, settings ...string) (instances []*soakInstance) {
	for i := range count {
		proxy := harness.NewKafkaProxy(s.T, s.Brokers)
		instances = append(instances, &soakInstance{name: fmt.Sprint(command, " ", i), command: command, proxy: proxy, scope: "auto",
			settings: append([]string{"KAFKA_BROKERS=" + strings.Join(proxy.Brokers, ",")}, settings...)})
	}
	s.start(instances[0])
	return instances
}

// explain logs what led to a failure, and how the instances stand.
func (s *soak) explain(seed uint64) {
	if !s.T.Failed() {
		return
	}
	s.T.Logf("repeat this with: make soak SEED=%d\n%s", seed, strings.Join(s.diary, "\n"))
	transactions, err := s.Admin.ListTransactions(s.T.Context(), nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"})
	s.T.Logf("open transactions: %v %v", transactions, err)
	for _, instance := range s.instances {
		if s.heal(instance); instance.Bridge != nil && instance.Running() {
			_, readiness := instance.Get("/readyz")
			s.T.Logf("%s says: %s", instance.name, readiness)
		}
	}
}

func (s *soak) note(format string, values ...any) {
	s.diary = append(s.diary, time.Now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, values...))
}

func soakPick[T any](s *soak, from []T) T { return from[s.random.IntN(len(from))] }

// step takes one action, and then writes for up to a second.
func (s *soak) step() {
	total := 0
	for _, action := range soakActions {
		total += action.weight
	}
	dice := s.random.IntN(total)
	for _, action := range soakActions {
		if dice -= action.weight; dice < 0 {
			action.take(s)
			break
		}
	}
	for _, instance := range s.instances {
		if instance.harmed--; instance.harmed == 0 {
			s.heal(instance)
		}
	}
	if s.random.IntN(4) == 0 {
		s.reroute()
	}
	if s.random.IntN(6) == 0 {
		s.changeListings()
	}
	before := s.published()
	for range s.random.IntN(16) {
		soakPick(s, s.writers).Mix(1 + s.random.IntN(8))
		time.Sleep(50 * time.Millisecond)
	}
	if s.published() > before {
		s.flowing++
	}
}

// published returns the sum of the data topics' ends.
func (s *soak) published() (sum int64) {
	ends, _ := s.Admin.ListEndOffsets(s.T.Context(), s.topics()...)
	ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
	return sum
}

func (s *soak) topics() (topics []string) {
	for _, w := range slices.Concat(s.events, s.documents) {
		topics = append(topics, w.Topic)
	}
	return topics
}

// summarise logs how much the faults had to interrupt.
func (s *soak) summarise() {
	var written, committed, fresh, rows int
	for _, topic := range s.topics() {
		records := s.Reader(topic).Read()
		once, err := harness.Deduplicate(records, harness.Rules{Partitions: 3})
		harness.Must(s.T, err)
		written, committed, fresh = written+len(s.UncommittedReader(topic).Read()), committed+len(records), fresh+len(once)
		rows += len(slices.DeleteFunc(once, func(r harness.Record) bool { return r.Op() != "snapshot" }))
	}
	s.T.Logf("%d records, %d of them rows; %d replayed, %d aborted; records flowed during %d steps", fresh, rows, committed-fresh, written-committed, s.flowing)
}

// settle ends every fault and checks every topic. Held requests land after
// that, when they could do most harm, and the topics are checked again.
func (s *soak) settle(rules harness.Rules) {
	s.note("settle")
	for _, instance := range s.instances {
		s.heal(instance)
	}
	s.start(s.bridges[0])
	s.start(s.appliers[0])
	s.check(rules)
	s.reviveBroker()
	for _, trap := range s.traps {
		trap.Release()
	}
	s.traps = nil
	s.awaitRequests()
	for _, w := range s.writers {
		w.Mix(5)
	}
	s.check(rules)
	for _, instance := range s.instances {
		if instance.Bridge != nil {
			instance.AwaitReady()
		}
	}
	s.checkListings()
	s.checkGuards()
	s.checkDeadLetters()
}

func (s *soak) check(rules harness.Rules) {
	s.checkRouted()
	for _, w := range s.events {
		s.CheckReplicated(w, rules)
	}
	for _, w := range s.documents {
		s.CheckFolded(w.Topic, w.Collection, rules)
	}
	for _, w := range slices.Concat(s.events, s.documents) {
		s.mirror.equal(s.appliers[0].Bridge, w.Collection.Name())
	}
	s.checkTransfers()
	s.checkSync()
}

func (s *soak) awaitRequests() {
	for _, request := range s.requests {
		if result := request.Wait(); result.Code != 0 {
			s.T.Fatalf("a request failed: %s", result.Stderr)
		}
	}
	s.requests = nil
}
