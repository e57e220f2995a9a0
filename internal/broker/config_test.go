package broker

import (
	"strings"
	"testing"
)

func TestTopicConfigWorksAsPeopleTypeIt(t *testing.T) {
	for typed, want := range map[string]string{
		"":                                      "",
		"retention.ms=-1,min.insync.replicas=2": "min.insync.replicas=2,retention.ms=-1",
		" Retention.MS = 5 ,\r\n min.insync.replicas=2,\n": "min.insync.replicas=2,retention.ms=5",
		"cleanup.policy=Compact, delete,retention.ms=5":    "cleanup.policy=[compact,delete],retention.ms=5",
		"retention.ms=1,RETENTION.MS=2":                    "retention.ms=2",
		"cleanup.policy=[compact,delete]":                  "cleanup.policy=[compact,delete]",
		"message.timestamp.type=LogAppendTime":             "message.timestamp.type=LogAppendTime",
	} {
		var config TopicConfig
		if err := config.UnmarshalText([]byte(typed)); err != nil || config.String() != want {
			t.Errorf("%q reads as %q, want %q: %v", typed, config, want, err)
		}
	}
}

func TestMalformedTopicConfigIsNamed(t *testing.T) {
	for typed, says := range map[string]string{
		"retention.ms":                         `"retention.ms" is not name=value`,
		"retention.ms=":                        `"retention.ms=" is not name=value`,
		"retention.ms=1,000":                   `"000" is not name=value`,
		"retention.ms=1 min.insync.replicas=2": "put commas between",
	} {
		if err := new(TopicConfig).UnmarshalText([]byte(typed)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: %v", typed, err)
		}
	}
}
