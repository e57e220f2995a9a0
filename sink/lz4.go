package sink

import (
	"errors"
	"sync"

	"github.com/pierrec/lz4/v4"
)

// lz4Writers write frames as Java's producer and librdkafka do: in blocks of 64 KiB,
// and without a checksum, since the batch has one. kafka-go's codec has blocks of
// 4 MiB, for which every consumer allocates that much.
var lz4Writers = sync.Pool{New: func() any {
	writer := lz4.NewWriter(nil)
	_ = writer.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)) // a new writer takes any valid option
	return writer
}}

func compressLZ4(into *buffer, records []byte) error {
	writer := lz4Writers.Get().(*lz4.Writer)
	defer lz4Writers.Put(writer)
	defer writer.Reset(nil)
	writer.Reset(into)
	_, err := writer.Write(records)
	return errors.Join(err, writer.Close())
}
