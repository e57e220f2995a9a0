package reconcile

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/maphash"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/internal/change"
	"tailrace/internal/format"
	"tailrace/internal/format/avro"
)

// versions has an encoder for each version of an inferred schema. A document's
// bytes differ from one to the next, so it is compared under that of its record.
type versions struct {
	collection Collection
	bridge     Bridge
	seed       maphash.Seed
	output     format.Output

	// latest gives every document a key and a value, since it adds the columns that one needs.
	latest   *format.Encoder
	number   int // of the last version that is stored
	byID     map[uint32]int
	encoders map[int]*format.Encoder // nil for a version that cannot be had
	awaited  bool                    // the bridge has had its time to store what the pass's records use
}

// load reads the stored schema, and the ids that the bridge has used.
func (v *versions) load(ctx context.Context) (err error) {
	c := v.collection
	v.byID, v.encoders = map[uint32]int{}, map[int]*format.Encoder{}
	if !c.Format.Infers() {
		v.latest, err = c.newEncoder(nil)
		return err
	}
	state, err := v.bridge.Store.Load(ctx)
	if err != nil {
		return err
	}
	record := state.Collections[c.Namespace]
	_, schema := state.Schemas.Of(record.Topic)
	v.latest, err = c.newEncoder(schema.Columns)
	if err != nil {
		return err
	}
	v.latest.Accept(0, record.SchemaIDs.Key)
	for _, version := range schema.Versions {
		v.number = version.Number
		if id := record.SchemaIDs.Values[version.Number]; id != 0 {
			v.byID[id] = version.Number
		}
	}
	return nil
}

// of returns the version under which a value was written. It is 0 where values are not inferred, or that is not known.
func (v *versions) of(ctx context.Context, value []byte) (int, error) {
	if v.collection.Format.SchemaSource() != avro.Infer {
		return 0, nil
	}
	if number := v.find(value); number != 0 || v.awaited {
		return number, nil
	}
	// A record can be a moment ahead of the checkpoint that has its id.
	v.awaited = true
	now, err := retry(ctx, func() (bson.Timestamp, error) { return v.collection.Reader.Now(ctx) })
	if err == nil {
		_, err = v.bridge.AwaitPublished(ctx, now)
	}
	if err == nil {
		err = v.load(ctx)
	}
	return v.find(value), err
}

func (v *versions) find(value []byte) int {
	const header = 5 // a zero and the id
	switch {
	case v.collection.Format.Encoding == format.Connect:
		if number := format.ConnectVersion(value); number <= v.number {
			return number
		}
	case len(value) >= header && value[0] == 0:
		return v.byID[binary.BigEndian.Uint32(value[1:])]
	}
	return 0
}

// at returns the encoder of a version, or else the latest.
func (v *versions) at(number int) *format.Encoder {
	if number == 0 {
		return v.latest
	}
	encoder, known := v.encoders[number]
	if !known {
		encoder, _ = v.latest.At(number) // the records of one that other settings made will differ
		v.encoders[number] = encoder
	}
	return cmp.Or(encoder, v.latest)
}

func (v *versions) digester(number int) digester {
	return digester{seed: v.seed, version: number, encoder: v.at(number), output: &v.output}
}

// digests returns those that a document's record may have under a version. latest is its record under the latest.
func (v *versions) digests(number int, row *change.Event, latest *format.Record) (whole, reference int64) {
	d, record := v.digester(number), latest
	if d.encoder != v.latest && number != v.latest.Accepted().Number {
		records, err := d.encoder.Encode(&v.output, row)
		if err != nil { // the document has changed, and has outgrown that version
			return -1, -1
		}
		record = &records[0]
	}
	return d.encoded(record), d.reference(len(record.Value))
}
