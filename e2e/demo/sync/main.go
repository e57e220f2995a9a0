// Sync starts two MongoDB clusters and Kafka, keeps the second cluster equal to
// the first through a SIGKILL, and cuts over to it.
package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/e2e/demo/stage"
	"tailrace/e2e/stack"
)

const orders = 5000

type demo struct {
	*stage.Stage
	targetURI      string
	source, target *mongo.Collection
}

func main() { stage.Main(run) }

func run(ctx context.Context, s *stage.Stage) error {
	stage.Step("Starting a second MongoDB")
	second, err := stack.StartMongo(ctx, stack.MongoOptions{})
	if err != nil {
		return err
	}
	defer second.Close()
	target, err := stage.OrdersAt(second.URI)
	if err != nil {
		return err
	}
	return (&demo{Stage: s, targetURI: second.URI, source: s.Orders, target: target}).play(ctx)
}

func (d *demo) play(ctx context.Context) error {
	stage.Step("Giving the source %d orders, an index and a unique index", orders)
	if err := d.fill(ctx); err != nil {
		return err
	}
	stage.Step("TAILRACE_NAME=shop TAILRACE_WATCH='shop.*' TAILRACE_ENCODING=bson tailrace run")
	bridge := d.Command([]string{"WATCH=shop.*", "ENCODING=bson"}, "run")
	defer bridge.Kill()
	if err := bridge.Start(ctx); err != nil {
		return err
	}
	stage.Step("TAILRACE_NAME=shop TAILRACE_APPLY_TOPICS='shop.*' TAILRACE_APPLY_URI=… tailrace apply")
	applier := d.onTarget("apply")
	defer applier.Kill()
	if err := errors.Join(applier.Start(ctx), d.await(ctx, applier), d.show("verify", "shop.orders")); err != nil {
		return err
	}

	stage.Step("Killing apply with SIGKILL, shipping some orders and deleting others, and starting it again")
	applier.Kill()
	_, err := d.source.BulkWrite(ctx, []mongo.WriteModel{
		mongo.NewUpdateManyModel().SetFilter(bson.M{"_id": bson.M{"$lt": 2000}}).SetUpdate(bson.M{"$set": bson.M{"status": "shipped"}}),
		mongo.NewDeleteManyModel().SetFilter(bson.M{"_id": bson.M{"$gte": orders - 500}}),
	})
	if err := errors.Join(err, applier.Start(ctx), d.await(ctx, applier), d.show("verify", "shop.orders")); err != nil {
		return err
	}

	stage.Step("Cutting over: the source takes no more writes")
	applier.Stop()
	if err := errors.Join(d.show("apply", "--finish"), d.show("verify", "shop.orders")); err != nil {
		return err
	}
	indexes, err := d.target.Indexes().ListSpecifications(ctx)
	if err != nil || len(indexes) != 3 {
		return errors.Join(err, fmt.Errorf("the target has %d indexes of 3", len(indexes)))
	}
	stage.Step("The target has the source's bytes, and its indexes %s, %s and %s.", indexes[0].Name, indexes[1].Name, indexes[2].Name)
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
	return d.Command([]string{"APPLY_TOPICS=shop.*", "APPLY_URI=" + d.targetURI}, args...)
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
	stage.Step("tailrace %s", strings.Join(args, " "))
	_, err := stage.Show(d.onTarget(args...))
	return err
}
