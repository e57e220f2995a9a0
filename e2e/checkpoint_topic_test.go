//go:build e2e

package e2e

import (
	"testing"

	"tailrace/e2e/harness"
)

func TestRunningBridgeStoresItsCheckpointsAgainWhenTheTopicLosesThem(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(scene){
		"created again": func(s scene) { s.RecreateTopic(s.CheckpointTopic, 1, "cleanup.policy=compact") },
		"truncated": func(s scene) {
			s.alterTopic(s.CheckpointTopic, "cleanup.policy", "compact,delete") // or Kafka refuses
			s.DeleteRecords(s.CheckpointTopic, -1)
			s.alterTopic(s.CheckpointTopic, "cleanup.policy", "compact")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.Set("SNAPSHOT=never")
			orders, bridge := s.Writer("orders"), s.Run()
			orders.Mix(20)
			s.Check(orders, harness.Once)
			lose(s)
			orders.Mix(20)
			s.listed(s.NS("orders"), "streaming")
			bridge.Stop()
			orders.Mix(20)
			s.Run()
			s.Check(orders, harness.AtLeastOnce)
		})
	}
}
