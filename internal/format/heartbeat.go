package format

import (
	"cmp"
	"fmt"
	"time"

	"tailrace/internal/change"
	"tailrace/internal/format/connectdata"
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
	return s.Transforms.Route(s.untransformedHeartbeatName(connector))
}

func (s Settings) untransformedHeartbeatName(connector string) string {
	if s.Format == Debezium {
		return cmp.Or(s.HeartbeatTopic, "__debezium-heartbeat."+cleanTopic(s.Debezium.prefix(connector)))
	}
	return cmp.Or(s.HeartbeatTopic, "__mongodb_heartbeats")
}

var (
	debeziumHeartbeatKey   = debeziumStruct("common.ServerNameKey", false, connectdata.NewField("serverName", connectdata.String, false))
	debeziumHeartbeatValue = debeziumStruct("common.Heartbeat", false, connectdata.NewField("ts_ms", connectdata.Int64, false))
	mongoKafkaHeartbeat    = &connectdata.Schema{Type: connectdata.Bytes, Optional: true}
)

// Heartbeat returns the imitated connector's heartbeat for a stream that has reached
// position, if it has one. One that a transform drops is not due.
func (s Settings) Heartbeat(out *Output, connector string, position change.Position) (_ Record, due bool, _ error) {
	out.reset()
	scratch, beat := &out.connect, out.newConnectRecord(0, s.untransformedHeartbeatName(connector))
	switch {
	case s.Format == Debezium:
		beat.Pinned = true
		beat.Key = scratch.Struct(debeziumHeartbeatKey, scratch.String(nil, s.Debezium.prefix(connector)))
		beat.Value = scratch.Struct(debeziumHeartbeatValue, scratch.Int(nil, time.Now().UnixMilli()))
	case s.Format == MongoKafka && position.IsToken():
		beat.Key = scratch.String(requiredString, fmt.Sprintf(`{"_data": "%s"}`, position))
		beat.Value.Schema = mongoKafkaHeartbeat
		if s.KeyConverter == BytesConverter { // on which the connector fails
			s.KeyConverter = StringConverter
		}
	default:
		return Record{}, false, nil
	}
	return s.connectPath().single(out, beat)
}
