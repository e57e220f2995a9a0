// Package stage gives a demo the built binary and running servers, and clears them away.
package stage

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/stack"
)

// Stage is a MongoDB and a Kafka for the connector "shop".
type Stage struct {
	*stack.Pair
	Orders *mongo.Collection

	binary, dir string
}

// Main plays a demo, and exits 1 if it fails.
func Main(play func(context.Context, *Stage) error) {
	log.SetFlags(0)
	if err := run(play); err != nil {
		log.Fatal("The demo failed: ", err)
	}
}

func run(play func(context.Context, *Stage) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := stack.TempDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	Step("Building tailrace, and starting MongoDB and Kafka")
	s := &Stage{binary: filepath.Join(dir, "tailrace"), dir: dir}
	if err := stack.Build(ctx, s.binary); err != nil {
		return err
	}
	s.Pair, err = stack.StartPair(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	s.Orders, err = OrdersAt(s.MongoURI)
	if err != nil {
		return err
	}
	return play(ctx, s)
}

// OrdersAt returns a cluster's shop.orders. The connection lasts as long as the process.
func OrdersAt(uri string) (*mongo.Collection, error) {
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	if err != nil {
		return nil, err
	}
	return client.Database("shop").Collection("orders"), nil
}

// Command prepares the binary, with the servers' addresses and further settings.
func (s *Stage) Command(settings []string, args ...string) *stack.Process {
	common := []string{"NAME=shop", "MONGO_URI=" + s.MongoURI, "KAFKA_BROKERS=" + strings.Join(s.Brokers, ",")}
	process, _ := stack.Product(s.binary, s.dir, append(common, settings...), args...)
	return process
}

// Step says what happens next.
func Step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }

// Show runs a command to its end, prints what it says, and returns its standard output.
func Show(process *stack.Process) (string, error) {
	if err := process.Launch(); err != nil {
		return "", err
	}
	state := process.State()
	printed, err := os.ReadFile(process.OutFile)
	fmt.Print(process.Log(), string(printed))
	if !state.Success() {
		return "", fmt.Errorf("it ended with %s", state)
	}
	return string(printed), err
}
