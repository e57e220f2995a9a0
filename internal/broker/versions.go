package broker

import "github.com/segmentio/kafka-go/protocol"

// NewestVersion returns the latest version of a request that the client sends.
func NewestVersion(key protocol.ApiKey) int16 {
	if newest, capped := newestVersions[key]; capped {
		return newest
	}
	return key.MaxVersion()
}
