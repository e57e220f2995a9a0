// Service handles each change once, although a crash of the bridge can replay
// a few seconds of them. It reads a topic in the event format.
//
//	go run ./examples/service 127.0.0.1:9092 shop.orders
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo" //nolint:depguard // kafka-go's Reader returns the records of aborted transactions
)

// stream is the scope within which positions rise.
type stream struct {
	partition int32
	namespace string
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: service BROKER TOPIC")
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(os.Args[1]), kgo.ConsumeTopics(os.Args[2]), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		log.Fatal(err)
	}
	// A real service stores this in the transaction that stores an event's effect.
	highest := map[stream]string{}
	for {
		fetches := client.PollFetches(context.Background())
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		for record := range fetches.RecordsAll() {
			headers := map[string]string{}
			for _, header := range record.Headers {
				headers[header.Key] = string(header.Value)
			}
			from, position := stream{record.Partition, headers["tailrace.ns"]}, headers["tailrace.position"]
			if position <= highest[from] {
				continue // a replay
			}
			fmt.Printf("%s %s\n", headers["tailrace.op"], record.Key)
			highest[from] = position
		}
	}
}
