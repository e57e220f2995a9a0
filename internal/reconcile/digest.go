package reconcile

import (
	"hash/maphash"
	"strconv"

	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/format"
)

// hashBits is how many of a digest's bits are a hash. Those above have the version of the value's schema.
const hashBits = 48

func versionIn(digest int64) int { return int(digest >> hashBits) }

// digester reduces values of one version to numbers, alike whether they were read or encoded.
type digester struct {
	seed    maphash.Seed
	version int
	encoder *format.Encoder // of that version
	output  *format.Output
}

func (d digester) asDigest(hash uint64) int64 {
	return int64(d.version)<<hashBits | int64(hash&(1<<hashBits-1)) | digestBit
}

// reference stands for a value of which the topic holds only the size.
func (d digester) reference(size int) int64 { return d.asDigest(maphash.Comparable(d.seed, size)) }

func (d digester) read(record *broker.Record) int64 {
	headers := make([]format.Header, 0, 8)
	for _, header := range record.Headers {
		if header.Key == format.HeaderOversize {
			size, _ := strconv.Atoi(string(header.Value))
			return d.reference(size)
		}
		headers = append(headers, format.Header(header))
	}
	return d.encoded(&format.Record{Value: record.Value, Headers: headers})
}

func (d digester) encoded(record *format.Record) int64 {
	hash := maphash.Bytes(d.seed, d.encoder.Comparable(d.output, record.Value, record.Headers))
	for _, header := range record.Headers {
		if header.Key == format.HeaderRaw { // it has what the value could not carry
			hash += 3 * maphash.Bytes(d.seed, header.Value)
		}
	}
	return d.asDigest(hash)
}

// deletes reports whether a record of a document topic is a tombstone, or the row that METADATA_FIELDS=deleted has for one.
func deletes(record *broker.Record) bool {
	for _, header := range record.Headers {
		if header.Key == format.HeaderOp && string(header.Value) == string(change.Delete) {
			return true
		}
	}
	return record.Value == nil
}
