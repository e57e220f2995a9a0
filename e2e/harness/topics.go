package harness

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
)

// RecreateTopic deletes a topic, and creates it again as CreateTopic does.
func (s *Scenario) RecreateTopic(topic string, partitions int32, settings ...string) {
	s.T.Helper()
	_, err := s.Admin.DeleteTopic(s.T.Context(), topic)
	Must(s.T, err)
	Eventually(s.T, "the topic is gone", func() error {
		if topics, err := s.Admin.ListTopics(s.T.Context()); err != nil || topics.Has(topic) {
			return errors.Join(errors.New("it is listed"), err)
		}
		return nil
	})
	s.CreateTopic(topic, partitions, settings...)
}

// DeleteRecords moves the start of a topic's first partition to an offset, or with -1 to its end.
func (s *Scenario) DeleteRecords(topic string, before int64) {
	s.T.Helper()
	offsets := kadm.Offsets{}
	offsets.AddOffset(topic, 0, before, -1)
	deleted, err := s.Admin.DeleteRecords(s.T.Context(), offsets)
	Must(s.T, errors.Join(err, deleted.Error()))
}
