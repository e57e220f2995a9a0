//go:build e2e

package e2e

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
)

func (s scene) deleteTopic(topic string) {
	s.t.Helper()
	_, err := s.Admin.DeleteTopic(s.t.Context(), topic)
	harness.Must(s.t, err)
	harness.Eventually(s.t, "the topic is gone", func() error {
		if slices.Contains(s.topicNames(), topic) {
			return errors.New("it is listed")
		}
		return nil
	})
}

func TestTopicThatWasCreatedAgainIsFilled(t *testing.T) {
	t.Parallel()
	for name, recreate := range map[string]func(s scene, bridge *harness.Bridge, topic string){
		"by a bridge that dies at once": func(s scene, bridge *harness.Bridge, topic string) {
			bridge.Stop()
			s.deleteTopic(topic)
			creation := s.Proxy().Hold(harness.Kind(kmsg.CreateTopics))
			bridge = s.Start()
			creation.Await()
			s.Crash(bridge)
			creation.Release()
			s.Run()
		},
		"by hand, while the bridge is down": func(s scene, bridge *harness.Bridge, topic string) {
			bridge.Stop()
			s.deleteTopic(topic)
			s.CreateTopic(topic, 3, "cleanup.policy=compact")
			s.Run()
		},
		"by hand, while the bridge runs": func(s scene, _ *harness.Bridge, topic string) {
			s.deleteTopic(topic)
			s.CreateTopic(topic, 3, "cleanup.policy=compact")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.Set("FORMAT=document")
			orders := snapshotFill(s, "orders", 20, snapshotNumbered(0))
			bridge := s.Run()
			snapshotCommand(s, nil, "verify "+s.NS("orders"), 0)
			recreate(s, bridge, s.NS("orders"))
			s.CheckFolded(s.NS("orders"), orders, harness.AtLeastOnce)
		})
	}
}
