// Sync starts two MongoDB clusters and Kafka, keeps the second cluster equal to
// the first through a SIGKILL, and cuts over to it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/stack"
)

const orders = 5000

type demo struct {
	binary, dir    string
	common         []string // settings
	targetURI      string
	source, target *mongo.Collection
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("The demo failed: ", err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := stack.TempDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	step("Building tailrace, and starting Kafka and two MongoDB clusters")
	d := &demo{binary: filepath.Join(dir, "tailrace"), dir: dir}
	if err := stack.Build(ctx, d.binary); err != nil {
		return err
	}
	pair, err := stack.StartPair(ctx)
	if err != nil {
		return err
	}
	defer pair.Close()
	second, err := stack.StartMongo(ctx, stack.MongoOptions{})
	if err != nil {
		return err
	}
	defer second.Close()
	for uri, collection := range map[string]**mongo.Collection{pair.MongoURI: &d.source, second.URI: &d.target} {
		client, err := mongo.Connect(options.Client().ApplyURI(uri))
		if err != nil {
			return err
		}
		defer func() { _ = client.Disconnect(ctx) }()
		*collection = client.Database("shop").Collection("orders")
	}
	d.common, d.targetURI = []string{"NAME=shop", "MONGO_URI=" + pair.MongoURI, "KAFKA_BROKERS=" + strings.Join(pair.Brokers, ",")}, second.URI
	return d.play(ctx)
}

func (d *demo) play(ctx context.Context) error {
	step("Giving the source %d orders, an index and a unique index", orders)
	if err := d.fill(ctx); err != nil {
		return err
	}
	step("TAILRACE_NAME=shop TAILRACE_WATCH='shop.*' TAILRACE_ENCODING=bson tailrace run")
	bridge, _ := stack.Product(d.binary, d.dir, append(d.common, "WATCH=shop.*", "ENCODING=bson"), "run")
	defer bridge.Kill()
	if err := bridge.Start(ctx); err != nil {
		return err
	}
	step("TAILRACE_NAME=shop TAILRACE_APPLY_TOPICS='shop.*' TAILRACE_APPLY_URI=… tailrace apply")
	applier := d.onTarget("apply")
	defer applier.Kill()
	if err := errors.Join(applier.Start(ctx), d.await(ctx, applier), d.show("verify", "shop.orders")); err != nil {
		return err
	}

	step("Killing apply with SIGKILL, shipping some orders and deleting others, and starting it again")
	applier.Kill()
	_, err := d.source.BulkWrite(ctx, []mongo.WriteModel{
		mongo.NewUpdateManyModel().SetFilter(bson.M{"_id": bson.M{"$lt": 2000}}).SetUpdate(bson.M{"$set": bson.M{"status": "shipped"}}),
		mongo.NewDeleteManyModel().SetFilter(bson.M{"_id": bson.M{"$gte": orders - 500}}),
	})
	if err := errors.Join(err, applier.Start(ctx), d.await(ctx, applier), d.show("verify", "shop.orders")); err != nil {
		return err
	}

	step("Cutting over: the source takes no more writes")
	applier.Stop()
	if err := errors.Join(d.show("apply", "--finish"), d.show("verify", "shop.orders")); err != nil {
		return err
	}
	indexes, err := d.target.Indexes().ListSpecifications(ctx)
	if err != nil || len(indexes) != 3 {
		return errors.Join(err, fmt.Errorf("the target has %d indexes of 3", len(indexes)))
	}
	step("The target has the source's bytes, and its indexes %s, %s and %s.", indexes[0].Name, indexes[1].Name, indexes[2].Name)
	return nil
}

func (d *demo) fill(ctx context.Context) error {
	documents := make([]bson.D, orders)
	for i := range documents {
		documents[i] = bson.D{{Key: "_id", Value: i}, {Key: "number", Value: int64(1000 + i)}, {Key: "status", Value: "placed"}}
	}
	if _, err := d.source.InsertMany(ctx, documents); err != nil {
		return err
	}
	_, err := d.source.Indexes().CreateMany(ctx, []mongo.IndexModel{
		{Keys: bson.M{"status": 1}}, {Keys: bson.M{"number": 1}, Options: options.Index().SetUnique(true)}})
	return err
}

func (d *demo) onTarget(args ...string) *stack.Process {
	process, _ := stack.Product(d.binary, d.dir, append(d.common, "APPLY_TOPICS=shop.*", "APPLY_URI="+d.targetURI), args...)
	return process
}

// await waits until both sides have the same number of orders.
func (d *demo) await(ctx context.Context, applier *stack.Process) error {
	return applier.Await(ctx, func(ctx context.Context) error {
		want, sourceErr := d.source.CountDocuments(ctx, bson.D{})
		got, err := d.target.CountDocuments(ctx, bson.D{})
		if got != want {
			err = fmt.Errorf("the target has %d orders of %d", got, want)
		}
		return errors.Join(sourceErr, err)
	})
}

// show runs a command, and prints what it says.
func (d *demo) show(args ...string) error {
	step("tailrace %s", strings.Join(args, " "))
	process := d.onTarget(args...)
	if err := process.Launch(); err != nil {
		return err
	}
	state := process.State()
	printed, err := os.ReadFile(process.OutFile)
	if fmt.Print(process.Log(), string(printed)); !state.Success() {
		return fmt.Errorf("it ended with %s", state)
	}
	return err
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }
