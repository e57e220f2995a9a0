// Table keeps a copy of a collection in memory, and prints it whenever it has
// changed. It reads a topic in the document format from its start.
//
//	go run ./examples/table 127.0.0.1:9092 shop.orders
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo" //nolint:depguard // kafka-go's Reader returns the records of aborted transactions
)

func positionOf(record *kgo.Record) string {
	for _, header := range record.Headers {
		if header.Key == "tailrace.position" {
			return string(header.Value)
		}
	}
	return ""
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: table BROKER TOPIC")
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(os.Args[1]), kgo.ConsumeTopics(os.Args[2]), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		log.Fatal(err)
	}
	table := map[string]string{}
	// A key that has moved to a new partition has a tombstone in its old one, which may be read later.
	positions := map[string]string{}
	for {
		fetches := client.PollFetches(context.Background())
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		for record := range fetches.RecordsAll() {
			position := positionOf(record)
			if position < positions[string(record.Key)] {
				continue
			}
			positions[string(record.Key)] = position
			if record.Value == nil {
				delete(table, string(record.Key))
			} else {
				table[string(record.Key)] = string(record.Value)
			}
		}
		fmt.Println(len(table), "rows:", slices.Sorted(maps.Values(table)))
	}
}
