// Demo starts MongoDB, Kafka and the bridge, kills the bridge between writes,
// and shows that a consumer still receives every change.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/e2e/demo/stage"
	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

const namespace = "shop.orders"

const nextSteps = `
    make dev         starts servers to try it on yourself, with docs/tutorial.md
    make demo-sync   keeps a second MongoDB cluster in sync, and cuts over to it
    docs/README.md   has guides for services, analytics and caches, and for leaving Kafka Connect
`

// change is a write, and the operation and order that its record must name.
type change struct {
	op    string
	order int
	write mongo.WriteModel
}

func place(order int, item string, total float64) change {
	document := bson.D{{Key: "_id", Value: order}, {Key: "item", Value: item}, {Key: "total", Value: total}, {Key: "status", Value: "placed"}}
	return change{"insert", order, mongo.NewInsertOneModel().SetDocument(document)}
}

func ship(order int) change {
	update := bson.M{"$set": bson.M{"status": "shipped"}}
	return change{"update", order, mongo.NewUpdateOneModel().SetFilter(bson.M{"_id": order}).SetUpdate(update)}
}

func cancel(order int) change {
	return change{"delete", order, mongo.NewDeleteOneModel().SetFilter(bson.M{"_id": order})}
}

var (
	whileUp   = []change{place(1001, "kettle", 39.9), place(1002, "teapot", 24.5), ship(1001)}
	whileDown = []change{place(1003, "two cups", 12), cancel(1002), ship(1003)}
)

type demo struct {
	bridge   *stack.Process
	orders   *mongo.Collection
	consumer *kgo.Client
	position string // the highest seen; the topic has one partition
	repeats  int
	printed  int
}

func main() { stage.Main(run) }

func run(ctx context.Context, s *stage.Stage) error {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(s.Brokers...), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer consumer.Close()
	d := &demo{bridge: s.Command([]string{"WATCH=" + namespace}, "run"), orders: s.Orders, consumer: consumer}
	defer d.bridge.Kill()
	return d.play(ctx)
}

func (d *demo) play(ctx context.Context) error {
	stage.Step("TAILRACE_NAME=shop TAILRACE_WATCH=%s tailrace run", namespace)
	if err := d.bridge.Start(ctx); err != nil {
		return err
	}
	d.consumer.AddConsumeTopics(namespace)

	stage.Step("Making %d changes. A consumer of the topic %s sees:", len(whileUp), namespace)
	if err := d.write(ctx, whileUp); err != nil {
		return err
	}
	if err := d.expect(ctx, whileUp); err != nil {
		return err
	}

	stage.Step("Killing the bridge with SIGKILL, and making %d more changes while it is down", len(whileDown))
	d.bridge.Kill()
	if err := d.write(ctx, whileDown); err != nil {
		return err
	}

	stage.Step("Starting it again. It resumes after a few seconds, once Kafka has noticed the crash:")
	if err := d.bridge.Start(ctx); err != nil {
		return err
	}
	if err := d.expect(ctx, whileDown); err != nil {
		return err
	}
	d.bridge.Stop()
	stage.Step("Nothing was lost: all %d changes arrived, in order. Duplicates, dropped by their tailrace.position header: %d.",
		d.printed, d.repeats)
	stage.Step("What to try next:")
	fmt.Print(nextSteps)
	return nil
}

func (d *demo) write(ctx context.Context, changes []change) error {
	for _, change := range changes {
		if _, err := d.orders.BulkWrite(ctx, []mongo.WriteModel{change.write}); err != nil {
			return err
		}
	}
	return nil
}

// expect prints the next records, which must be exactly those of the changes.
func (d *demo) expect(ctx context.Context, changes []change) error {
	for _, change := range changes {
		record, err := d.next(ctx)
		if err != nil {
			return fmt.Errorf("wait for the %s of order %d: %w\n%s", change.op, change.order, err, d.bridge.LogTail(20))
		}
		if err := d.show(record); err != nil {
			return err
		}
		if record.Op() != change.op || string(record.Key) != fmt.Sprintf(`{"_id":%d}`, change.order) {
			return fmt.Errorf("that record should be the %s of order %d", change.op, change.order)
		}
	}
	return nil
}

// show prints the first record in full, and each later one as a line.
func (d *demo) show(record harness.Record) error {
	d.printed++
	if d.printed > 1 {
		line, err := inBrief(record)
		fmt.Println(line)
		return err
	}
	text, err := inFull(record)
	fmt.Printf("\n%s\n\n    The next records, in brief:\n", text)
	return err
}

// next drops duplicates as any consumer can.
func (d *demo) next(ctx context.Context) (harness.Record, error) {
	ctx, done := context.WithTimeout(ctx, harness.Patience)
	defer done()
	for {
		fetches := d.consumer.PollRecords(ctx, 1)
		if err := fetches.Err(); err != nil {
			return harness.Record{}, err
		}
		for polled := range fetches.RecordsAll() {
			if record := (harness.Record{Record: polled}); record.Position() > d.position {
				d.position = record.Position()
				return record, nil
			}
			d.repeats++
		}
	}
}
