package sink

import (
	"errors"

	"github.com/segmentio/kafka-go/compress"
	"github.com/segmentio/kafka-go/compress/gzip"
	"github.com/segmentio/kafka-go/compress/snappy"
	"github.com/segmentio/kafka-go/compress/zstd"

	"tailrace/internal/setting"
)

// Codec is a way to compress batches.
type Codec string

// The values of COMPRESSION.
const (
	LZ4    Codec = "lz4"
	Snappy Codec = "snappy"
	Zstd   Codec = "zstd"
	Gzip   Codec = "gzip"
	None   Codec = "none"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Codec) UnmarshalText(text []byte) error {
	return setting.Choose(c, text, LZ4, Snappy, Zstd, Gzip, None)
}

// A compressor appends the compressed form of records to a buffer.
type compressor struct {
	code     compress.Compression
	compress func(into *buffer, records []byte) error // nil for None
}

// compressors use each codec's fastest level.
var compressors = map[Codec]compressor{
	None:   {},
	LZ4:    {compress.Lz4, compressLZ4},
	Snappy: streaming(&snappy.Codec{Compression: snappy.FasterCompression}),
	Zstd:   streaming(&zstd.Codec{Level: 1}),
	Gzip:   streaming(&gzip.Codec{Level: 1}),
}

func streaming(codec compress.Codec) compressor {
	return compressor{compress.Compression(codec.Code()), func(into *buffer, records []byte) error {
		writer := codec.NewWriter(into)
		_, err := writer.Write(records)
		return errors.Join(err, writer.Close())
	}}
}
