package format

import (
	"cmp"
	"errors"
	"fmt"

	"tailrace/internal/extjson"
	"tailrace/internal/format/connectdata"
	"tailrace/internal/format/transform"
	"tailrace/internal/registry"
	"tailrace/internal/setting"
)

// Untransformed has the settings that name topics, as they are before the transforms.
type Untransformed struct{ Topic, TransactionTopic string }

func (s Settings) validateTransforms() error {
	if s.MongoKafka.KeySchema.inferred {
		return setting.Invalid("MONGO_KAFKA_KEY_SCHEMA", errors.New("only a value's schema is inferred: use default, or an Avro record"))
	}
	if !s.Format.imitates() && !s.Transforms.IsEmpty() {
		return setting.Invalid("TRANSFORMS", fmt.Errorf("they need the debezium or mongo-kafka format, and this is %s; [] turns them off in a rule", s.Format))
	}
	if err := s.Transforms.Check(s.Format == Debezium, s.Debezium.Transform == OutboxRouter); err != nil {
		return setting.Invalid("TRANSFORMS", err)
	}
	return nil
}

// connectPath is what Kafka Connect does with a connector's record: the transforms, then the converters.
type connectPath struct {
	chain      transform.Chain
	key, value connectdata.Converter
	java       *extjson.Java

	// These are set for a collection's records.
	topic     string // that they start with
	routed    string // that the routers make of it, and which stands for the collection's own
	published string // the collection's own, or "" if it has none
}

func (s Settings) connectPath() *connectPath {
	key, value := s.converters()
	p := &connectPath{chain: s.Transforms, java: s.Java.dialects(),
		key: key.connect(s, registry.Key, s.KeyOptions), value: value.connect(s, registry.Value, s.ValueOptions)}
	if s.Format == Debezium && s.Debezium.Transform == Unwrap {
		p.chain = s.Debezium.unwrapping().Before(p.chain)
	}
	return p
}

func (s Settings) connectPathOf(c Collection) *connectPath {
	p := s.connectPath()
	p.topic, _ = s.UntransformedTopic(s.Untransformed.Topic, c.Connector, c.Namespace)
	if !s.Traits().Routed {
		p.routed = s.Transforms.Route(p.topic)
		p.published = cmp.Or(c.Topic, p.routed)
	}
	return p
}

var requiredString = &connectdata.Schema{Type: connectdata.String}

// newConnectRecord starts the first or the second of an event's records.
func (o *Output) newConnectRecord(which int, topic string, headers ...Header) *connectdata.Record {
	record := &o.connectRecords[which]
	*record = connectdata.Record{Topic: topic, Headers: record.Headers[:0]}
	for _, header := range headers {
		text := connectdata.Value{Schema: requiredString}
		if header.Value != nil {
			text = o.connect.Text(requiredString, func(dst []byte) []byte { return append(dst, header.Value...) })
		}
		record.Headers = append(record.Headers, connectdata.Header{Name: header.Key, Value: text})
	}
	return record
}

// emit adds a record to the output, unless a transform drops it.
func (p *connectPath) emit(out *Output, from *connectdata.Record) (err error) {
	from.Java = p.java
	if kept, err := p.chain.Apply(&out.connect, from); !kept {
		return err
	}
	record, topic := Record{Topic: from.Topic}, from.Topic
	switch {
	case p.published != "" && topic == p.routed:
		record.Topic = ""
		topic = p.published
	case !legalTopic(topic):
		return fmt.Errorf("the transforms give it a topic whose name is not up to %d letters, digits, '.', '_' and '-'", maxTopicLength)
	}
	if from.Pinned {
		record.Place = First
	}
	if record.Key, err = out.convert(p.key, topic, from.Key); err != nil {
		return fmt.Errorf("its key: %w", err)
	}
	if record.Value, err = out.convert(p.value, topic, from.Value); err != nil {
		return err
	}
	for _, header := range from.Headers {
		var text []byte
		if !header.Value.IsNull() {
			text = out.keep(header.Value.AppendText(out.bytes, &out.connect))
		}
		out.header(header.Name, text)
	}
	out.emit(record)
	out.endHeaders()
	return out.connect.Err()
}

// single returns a heartbeat or a transaction's record, unless a transform drops it.
func (p *connectPath) single(out *Output, from *connectdata.Record) (_ Record, kept bool, _ error) {
	topic := from.Topic
	if err := p.emit(out, from); err != nil {
		return Record{}, false, fmt.Errorf("the record for topic %s: %w", topic, err)
	}
	if len(out.records) == 0 {
		return Record{}, false, nil
	}
	return out.records[0], true, nil
}

func (o *Output) convert(c connectdata.Converter, topic string, value connectdata.Value) ([]byte, error) {
	if value.Schema == nil {
		return nil, nil
	}
	dst, null, err := c.Append(o.bytes, &o.connect, topic, value)
	if null || err != nil {
		return nil, err
	}
	return o.keep(dst), nil
}
