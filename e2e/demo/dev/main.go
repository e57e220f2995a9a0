// Dev keeps a MongoDB and a Kafka running until it is interrupted, and prints
// the settings that lead the bridge and the tests to them.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"tailrace/e2e/stack"
)

func main() {
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serve() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pair, err := stack.StartPair(ctx)
	if err != nil {
		return err
	}
	defer pair.Close()
	brokers := strings.Join(pair.Brokers, ",")
	fmt.Printf("# For the bridge:\nexport TAILRACE_MONGO_URI='%s'\nexport TAILRACE_KAFKA_BROKERS='%s'\n", pair.MongoURI, brokers)
	fmt.Printf("# For the tests:\nexport %s='%s'\nexport %s='%s'\n", stack.MongoVariable, pair.MongoURI, stack.KafkaVariable, brokers)
	fmt.Println("# Ctrl-C stops the servers and deletes their data.")
	<-ctx.Done()
	return nil
}
