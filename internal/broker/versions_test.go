package broker

import (
	"errors"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
)

func TestBrokerThatIsTooOldOrTooNewIsUnsupported(t *testing.T) {
	offering := func(changed protocol.ApiKey, oldest, newest int16) error {
		offered := versions{}
		for key := range oldestVersions {
			offered[key] = apiversions.ApiKeyResponse{MaxVersion: 99}
		}
		offered[changed] = apiversions.ApiKeyResponse{MinVersion: oldest, MaxVersion: newest}
		return offered.checkRanges()
	}
	if err := offering(protocol.InitProducerId, 0, 4); err != nil {
		t.Error(err)
	}
	for says, err := range map[string]error{"InitProducerId": offering(protocol.InitProducerId, 0, 1), "upgrade Tailrace": offering(protocol.Produce, 90, 99)} {
		if !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), says) {
			t.Errorf("%v does not say %q", err, says)
		}
	}
}
