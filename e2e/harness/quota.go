package harness

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
)

// LimitProducer gives one client id a producer_byte_rate until the test ends. The bridge's is "tailrace-" and its name.
func (s *Scenario) LimitProducer(clientID string, bytesPerSecond float64) {
	s.T.Helper()
	const quota = "producer_byte_rate"
	alter := func(ctx context.Context, change kadm.AlterClientQuotaOp) error {
		entity := kadm.ClientQuotaEntity{{Type: "client-id", Name: &clientID}}
		altered, err := s.Admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{{Entity: entity, Ops: []kadm.AlterClientQuotaOp{change}}})
		if err != nil {
			return err
		}
		return altered[0].Err
	}
	Must(s.T, alter(s.T.Context(), kadm.AlterClientQuotaOp{Key: quota, Value: bytesPerSecond}))
	s.T.Cleanup(func() { _ = alter(context.Background(), kadm.AlterClientQuotaOp{Key: quota, Remove: true}) })
	Eventually(s.T, "the broker has the quota", func() error {
		found, err := s.Admin.DescribeClientQuotas(s.T.Context(), true, []kadm.DescribeClientQuotaComponent{{Type: "client-id", MatchName: &clientID}})
		if err == nil && len(found) == 0 {
			return errors.New("it lists none")
		}
		return err
	})
}
