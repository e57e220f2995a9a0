//go:build e2e

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"time"

	"github.com/bufbuild/protocompile"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/protobuf"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protobufReader reads every version into the message of the latest, as a consumer's generated code would.
func protobufReader(client schemaregistry.Client, topic string) reader {
	latest := compile(must(client.GetLatestSchemaMetadata(topic + "-value")).Schema)
	deserializer := must(protobuf.NewDeserializer(client, serde.ValueSerde, protobuf.NewDeserializerConfig()))
	check(deserializer.ProtoRegistry.RegisterMessage(dynamicpb.NewMessageType(latest.Messages().Get(0))))
	return func(value []byte) any {
		return plainMessage(must(deserializer.Deserialize(topic, value)).(*dynamicpb.Message))
	}
}

func compile(schema string) protoreflect.FileDescriptor {
	const name = "latest.proto"
	linkedIn := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: file}, err
	})
	given := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{name: schema})}
	compiler := protocompile.Compiler{Resolver: protocompile.CompositeResolver{given, linkedIn}}
	return must(compiler.Compile(context.Background(), name))[0]
}

func plainMessage(message protoreflect.Message) any {
	get := func(name protoreflect.Name) protoreflect.Value {
		return message.Get(message.Descriptor().Fields().ByName(name))
	}
	switch message.Descriptor().FullName() {
	case "google.protobuf.Timestamp":
		return time.Unix(get("seconds").Int(), get("nanos").Int())
	case "confluent.type.Decimal": // in two's complement
		bytes := get("value").Bytes()
		unscaled := new(big.Int).SetBytes(bytes)
		if len(bytes) > 0 && bytes[0] >= 0x80 {
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
		}
		return json.Number(fmt.Sprintf("%se%d", unscaled, -get("scale").Int()))
	}
	fields := map[protoreflect.Name]any{}
	for field, value := range message.Range {
		fields[field.Name()] = plainValue(value)
	}
	return fields
}

func plainValue(value protoreflect.Value) any {
	switch value := value.Interface().(type) {
	case protoreflect.Message:
		return plainMessage(value)
	case protoreflect.List:
		items := make([]any, value.Len())
		for i := range items {
			items[i] = plainValue(value.Get(i))
		}
		return items
	default:
		return value
	}
}
