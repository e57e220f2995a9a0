package format

import (
	"cmp"
	"fmt"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/setting"
)

func (s Settings) validateHeartbeat() error {
	if s.HeartbeatTopic != "" && !legalTopic(s.HeartbeatTopic) {
		return setting.Invalid("HEARTBEAT_TOPIC", notATopic(s.HeartbeatTopic))
	}
	return nil
}

// HeartbeatInterval is how often Heartbeat's record is due, or 0 for never.
func (s Settings) HeartbeatInterval() time.Duration {
	if !s.Format.imitates() {
		return 0
	}
	return time.Duration(s.HeartbeatEvery)
}

// HeartbeatName returns the topic of the heartbeats.
func (s Settings) HeartbeatName(connector string) string {
	if s.Format == Debezium {
		return cmp.Or(s.HeartbeatTopic, "__debezium-heartbeat."+cleanTopic(s.Debezium.prefix(connector)))
	}
	return cmp.Or(s.HeartbeatTopic, "__mongodb_heartbeats")
}

// Heartbeat returns the imitated connector's heartbeat for a stream that has
// reached position, if it has one.
func (s Settings) Heartbeat(out *Output, connector string, position change.Position) (Record, bool) {
	out.reset()
	switch {
	case s.Format == Debezium:
		return s.debeziumHeartbeat(out, connector), true
	case s.Format == MongoKafka && position.IsToken():
		return s.mongoKafkaHeartbeat(out, position), true
	}
	return Record{}, false
}

func (s Settings) debeziumHeartbeat(out *Output, connector string) Record {
	const (
		keySchema   = `{"type":"struct","fields":[{"type":"string","optional":false,"field":"serverName"}],"optional":false,"name":"io.debezium.connector.common.ServerNameKey","version":1}`
		valueSchema = `{"type":"struct","fields":[{"type":"int64","optional":false,"field":"ts_ms"}],"optional":false,"name":"io.debezium.connector.common.Heartbeat","version":1}`
	)
	key, value := s.converters()
	record := Record{Topic: s.HeartbeatName(connector), Place: First}
	record.Key = key.textStruct(out, "serverName", []byte(s.Debezium.prefix(connector)), keySchema)
	layout := `{"ts_ms":%d}`
	if value == StringConverter {
		layout = "Struct{ts_ms=%d}"
	}
	record.Value = out.keep(value.close(fmt.Appendf(value.open(out.bytes, valueSchema), layout, time.Now().UnixMilli())))
	return record
}

func (s Settings) mongoKafkaHeartbeat(out *Output, position change.Position) Record {
	key, value := s.converters()
	record := Record{Topic: s.HeartbeatName("")}
	record.Key = key.text(out, fmt.Appendf(nil, `{"_data": "%s"}`, position), stringSchema)
	record.Value = value.null(out, `{"type":"bytes","optional":true}`)
	return record
}
