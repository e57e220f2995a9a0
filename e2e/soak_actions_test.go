//go:build e2e

package e2e

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
)

// soakActions are what a step chooses from. None draws a number that depends on timing.
var soakActions = []struct {
	weight int
	take   func(*soak)
}{
	{8, (*soak).burst},
	{3, (*soak).transaction},
	{8, (*soak).transfer},
	{6, (*soak).drop},
	{10, (*soak).rename},
	{8, (*soak).snapshot},
	{4, (*soak).renameMasked},
	{4, (*soak).writeDeadLetter},
	{3, (*soak).startUnmasked},
	{4, (*soak).archive},
	{2, (*soak).intrude},
	{5, (*soak).redefine},
	{4, onABridge((*soak).adoptPartition)},
	{10, onABridge((*soak).start)},
	{3, onABridge((*soak).regroup)},
	{4, onABridge((*soak).stop)},
	{10, onABridge((*soak).crash)},
	{6, onABridge((*soak).crashAtARequest)},
	{4, onABridge((*soak).freeze)},
	{6, onABridge((*soak).harmNetwork)},
	{8, onABridge((*soak).harmRequest)},
	{2, (*soak).crashBroker},
	{4, onAnApplier((*soak).start)},
	{1, onAnApplier((*soak).stop)},
	{8, onAnApplier((*soak).crash)},
	{3, onAnApplier((*soak).freeze)},
	{2, onAnApplier((*soak).harmNetwork)},
}

func onABridge(action func(*soak, *soakInstance)) func(*soak) {
	return func(s *soak) { action(s, soakPick(s, s.bridges)) }
}

func onAnApplier(action func(*soak, *soakInstance)) func(*soak) {
	return func(s *soak) { action(s, soakPick(s, s.appliers)) }
}

func (s *soak) burst() {
	w, count := soakPick(s, s.writers), 50+s.random.IntN(300)
	s.note("%d writes to %s", count, w.Collection.Name())
	w.Mix(count)
}

func (s *soak) transaction() {
	w := soakPick(s, s.writers)
	s.note("a transaction in %s", w.Collection.Name())
	w.Insert(1) // a transaction's commit can fail if it creates the collection
	w.Transaction(1 + s.random.IntN(20))
}

func (s *soak) drop() {
	w := soakPick(s, s.writers)
	s.note("drop %s", w.Collection.Name())
	w.Drop()
}

func (s *soak) rename() {
	order := s.random.Perm(len(s.writers))
	from, to := s.writers[order[0]], s.writers[order[1]]
	s.note("rename %s onto %s", from.Collection.Name(), to.Collection.Name())
	from.RenameOnto(to)
}

func (s *soak) snapshot() {
	namespace := soakPick(s, s.topics())
	s.note("ask for a snapshot of %s", namespace)
	s.requests = append(s.requests, s.Launch(nil, "snapshot", namespace))
}

// start starts an instance that is down.
func (s *soak) start(instance *soakInstance) {
	if instance.Bridge == nil {
		instance.Bridge = s.Launch(append(instance.settings, "SCOPE="+instance.scope), instance.command)
		s.note("start %s with SCOPE=%s, pid %d", instance.name, instance.scope, instance.PID())
	}
}

// regroup starts an instance again with settings that plan other workers.
func (s *soak) regroup(instance *soakInstance) {
	instance.scope = soakPick(s, []string{"auto", "database", "cluster"})
	s.stop(instance)
	s.start(instance)
}

func (s *soak) stop(instance *soakInstance) {
	if instance.Bridge != nil {
		s.heal(instance)
		s.note("SIGTERM %s", instance.name)
		instance.AwaitAnswer("/healthz", 200) // it handles signals by now
		instance.Stop()
		instance.Bridge = nil
	}
}

// crash kills an instance and mostly starts it again. It seldom leaves the group to find out by itself, which is slow.
func (s *soak) crash(instance *soakInstance) {
	expel, again := s.random.IntN(5) > 0, s.random.IntN(4) > 0
	if instance.Bridge != nil {
		if !instance.Running() {
			s.T.Fatalf("%s has ended by itself: %s", instance.name, instance.State())
		}
		s.note("SIGKILL %s", instance.name)
		instance.Kill()
		if expel {
			s.Expel(instance.Bridge)
		}
		instance.Bridge = nil
	}
	if again {
		s.start(instance)
	}
}

// crashAtARequest leaves a dead instance's request on its way until the round has settled.
func (s *soak) crashAtARequest(instance *soakInstance) {
	name, match := s.pickRequest()
	s.note("hold %s of %s", name, instance.name)
	trap := instance.proxy.Hold(match)
	s.traps = append(s.traps, trap)
	for _, w := range s.writers {
		w.Mix(10)
	}
	trap.CaughtWithin(time.Second) // the instance may have no worker
	s.crash(instance)
}

func (s *soak) freeze(instance *soakInstance) {
	instance.harmed = s.pickSpell()
	if expel := s.random.IntN(3) > 0; instance.Bridge != nil {
		s.note("SIGSTOP %s", instance.name)
		if instance.Pause(); expel {
			s.Expel(instance.Bridge)
		}
	}
}

func (s *soak) harmNetwork(instance *soakInstance) {
	instance.harmed = s.pickSpell()
	instance.proxy.Heal()
	switch s.random.IntN(3) {
	case 0:
		s.note("cut %s off", instance.name)
		instance.proxy.Cut()
	case 1:
		s.note("silence the network of %s", instance.name)
		instance.proxy.Silence()
	default:
		s.note("slow the network of %s", instance.name)
		instance.proxy.Delay(100 * time.Millisecond)
	}
}

// pickSpell returns a number of steps: mostly few, and sometimes enough for sessions and transactions to time out.
func (s *soak) pickSpell() int { return soakPick(s, []int{2, 2, 3, 3, 4, 6, soakSteps}) }

func (s *soak) harmRequest(instance *soakInstance) {
	name, match := s.pickRequest()
	if s.random.IntN(2) == 0 {
		s.note("drop the reply to %s of %s", name, instance.name)
		s.traps = append(s.traps, instance.proxy.DropReply(match))
	} else {
		s.note("strand %s of %s", name, instance.name)
		s.traps = append(s.traps, instance.proxy.Strand(match))
	}
}

func (s *soak) pickRequest() (name string, match harness.Match) {
	if s.random.IntN(2) == 0 {
		topic := soakPick(s, s.topics())
		return "a write to " + topic, harness.Produce(topic)
	}
	kind := soakPick(s, []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.EndTxn, kmsg.InitProducerID})
	return kind.Name(), harness.Kind(kind)
}

// heal fixes an instance's network, and wakes it.
func (s *soak) heal(instance *soakInstance) {
	s.note("heal %s", instance.name)
	instance.proxy.Heal()
	if instance.Bridge != nil {
		instance.Resume()
	}
}

// crashBroker kills one broker in a round, and writes on while its partitions get new leaders.
func (s *soak) crashBroker() {
	node, w := s.random.IntN(3), soakPick(s, s.writers)
	if s.cluster == nil || s.dead != nil {
		return
	}
	s.awaitRequests() // commands give up on a broker that stays away
	s.dead = s.cluster.Nodes[node]
	s.note("SIGKILL broker %d", s.dead.ID)
	s.dead.Kill()
	w.Mix(100)
	instancesAwaitReplicas(s.Scenario, len(s.cluster.Nodes)-1)
}

func (s *soak) reviveBroker() {
	if s.dead != nil {
		s.note("start broker %d", s.dead.ID)
		harness.Must(s.T, s.dead.Start(s.T.Context()))
		instancesAwaitReplicas(s.Scenario, len(s.cluster.Nodes))
		s.dead = nil
	}
}
