// Invalidator names the cache entries that a change has made stale. It reads a
// topic in the key format. Evicting twice does no harm, so it keeps no state.
//
//	go run ./examples/invalidator 127.0.0.1:9092 shop.orders
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo" //nolint:depguard // kafka-go's Reader returns the records of aborted transactions
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: invalidator BROKER TOPIC")
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(os.Args[1]), kgo.ConsumeTopics(os.Args[2]), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		log.Fatal(err)
	}
	for {
		fetches := client.PollFetches(context.Background())
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		for record := range fetches.RecordsAll() {
			var key struct {
				ID        json.RawMessage `json:"_id"`
				Namespace string          `json:"ns"` // of a drop or a rename
			}
			if err := json.Unmarshal(record.Key, &key); err != nil {
				log.Fatal(err)
			}
			if key.Namespace != "" {
				fmt.Printf("evict all of %s\n", key.Namespace)
			} else {
				fmt.Printf("evict %s\n", key.ID)
			}
		}
	}
}
