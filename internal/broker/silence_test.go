//go:build e2e

package broker

import (
	"errors"
	"sync"
	"testing"

	"github.com/segmentio/kafka-go/protocol/metadata"

	"tailrace/e2e/harness"
)

// There are more calls than open connections, so some meet the silence while they connect.
func TestSilenceIsNamedOnOpenAndNewConnectionsAlike(t *testing.T) {
	f := newFixture(t)
	proxy := harness.NewKafkaProxy(t, f.brokers)
	client := connect(t, Settings{Brokers: proxy.Brokers})
	call := func() error {
		_, err := Call[*metadata.Response](f.ctx, client, proxy.Brokers[0], &metadata.Request{TopicNames: []string{}}, 0)
		return err
	}
	harness.Must(t, call())
	proxy.Silence()
	var calls sync.WaitGroup
	for range 3 {
		calls.Go(func() {
			if err := call(); !errors.Is(err, errSilent) {
				t.Error(err)
			}
		})
	}
	calls.Wait()
}
