//go:build e2e

// Confluent reads values with Confluent's own deserializers, for the scenarios. It
// is a program of its own because those link librdkafka, which takes cgo.
//
//	confluent REGISTRY_URL ENCODING TOPIC
//
// It takes a value in base64 on each line, and prints each as a line of JSON.
package main

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"log"
	"math/big"
	"os"
	"strings"

	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/avrov3"
	"github.com/confluentinc/confluent-kafka-go/v2/schemaregistry/serde/jsonschema"
)

// reader returns a value in a form that encoding/json can write.
type reader func(value []byte) any

func main() {
	client, topic := must(schemaregistry.NewClient(schemaregistry.NewConfig(os.Args[1]))), os.Args[3]
	read := map[string]func(schemaregistry.Client, string) reader{"avro": avroReader, "protobuf": protobufReader, "json-schema": jsonReader}[os.Args[2]](client, topic)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		check(json.NewEncoder(os.Stdout).Encode(read(must(base64.StdEncoding.DecodeString(lines.Text())))))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func jsonReader(client schemaregistry.Client, topic string) reader {
	config := jsonschema.NewDeserializerConfig()
	config.EnableValidation = true
	deserializer := must(jsonschema.NewDeserializer(client, serde.ValueSerde, config))
	return func(value []byte) any {
		var row json.RawMessage
		check(deserializer.DeserializeInto(topic, value, &row))
		return row
	}
}

func avroReader(client schemaregistry.Client, topic string) reader {
	deserializer := must(avrov3.NewDeserializer(client, serde.ValueSerde, avrov3.NewDeserializerConfig()))
	return func(value []byte) any {
		var row map[string]any
		check(deserializer.DeserializeInto(topic, value, &row))
		return plainAvro(row)
	}
}

// plainAvro takes away the maps in which the library names a union's branch.
func plainAvro(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			if len(value) == 1 && (name == "array" || strings.Contains(name, ".")) {
				return plainAvro(field)
			}
			value[name] = plainAvro(field)
		}
	case []any:
		for i, item := range value {
			value[i] = plainAvro(item)
		}
	case *big.Rat:
		digits, _ := value.FloatPrec()
		return json.Number(value.FloatString(digits))
	}
	return value
}
