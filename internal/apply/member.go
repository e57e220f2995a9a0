package apply

import (
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"slices"

	"tailrace/internal/group"
	"tailrace/internal/supervise"
)

// The group shares out a fixed list of units: each named topic, and so many
// buckets into which the topics under a pattern fall.
const buckets = 16

// member returns this instance's part in the group of a name.
func (s Settings) member(name string) group.Member {
	units := s.Topics.names()
	if s.Topics.hasPattern() {
		for bucket := range buckets {
			units = append(units, fmt.Sprint("*", bucket))
		}
	}
	hash := sha256.Sum256(fmt.Append(nil, slices.Sorted(slices.Values(s.Topics)), s.Rename, s.audit(name), s.Existing, s.Skip))
	// No NAME has a colon, so the bridge can have the same one.
	return group.Member{Name: name + ":apply", Instance: supervise.Name(), Plan: fmt.Sprintf("%x", hash[:8]), Units: units,
		Inputs: group.Inputs{Include: s.Topics}}
}

func (s Settings) unitOf(topic string) string {
	if slices.Contains(s.Topics, topic) {
		return topic
	}
	return fmt.Sprint("*", crc32.ChecksumIEEE([]byte(topic))%buckets)
}
