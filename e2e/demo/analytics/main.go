// Analytics starts MongoDB, Kafka and Flink, turns a collection into a table, and
// follows a query's result while the documents change their shape.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/demo/stage"
	"tailrace/e2e/stack"
	"tailrace/internal/registry/registrytest"
)

const (
	orders = 600
	query  = "SELECT customer.city, COUNT(*) AS orders, SUM(total) AS revenue FROM orders GROUP BY customer.city"
)

var settings = []string{"WATCH=shop.orders", "FORMAT=document", "ENCODING=avro", "AVRO_SCHEMA=infer", "KEY_ENCODING=avro"}

type demo struct {
	*stage.Stage
	registryURL string
	flink       *stack.Flink
	result      *stack.FlinkResult
}

func main() { stage.Main(run) }

func run(ctx context.Context, s *stage.Stage) error {
	stage.Step("Starting Flink, and a fake schema registry")
	_, server := registrytest.Start()
	defer server.Close()
	flink, err := stack.StartFlink(ctx)
	if err != nil {
		return err
	}
	defer flink.Close()
	return (&demo{Stage: s, registryURL: server.URL, flink: flink}).play(ctx)
}

func (d *demo) play(ctx context.Context) error {
	stage.Step("Giving shop.orders %d documents. It has no schema", orders)
	if err := d.fill(ctx); err != nil {
		return err
	}
	if _, err := d.show("schema", "shop.orders"); err != nil {
		return err
	}
	stage.Step("TAILRACE_%s tailrace run", strings.Join(settings, " TAILRACE_"))
	bridge := d.command("run")
	defer bridge.Kill()
	if err := errors.Join(bridge.Start(ctx), d.awaitVersion(ctx, bridge, 1)); err != nil {
		return err
	}
	if err := d.startQuery(ctx); err != nil {
		return err
	}

	stage.Step("An order from Quito has a new field, and text for its weight. The orders from Oslo are deleted")
	odd := order(orders, "Quito")
	odd[len(odd)-1].Value = "heavy"
	_, insertErr := d.Orders.InsertOne(ctx, append(odd, bson.E{Key: "coupon", Value: "spring"}))
	_, deleteErr := d.Orders.DeleteMany(ctx, bson.M{"customer.city": "Oslo"})
	if err := errors.Join(insertErr, deleteErr, d.awaitVersion(ctx, bridge, 2)); err != nil {
		return err
	}
	stage.Step("The schema has two more columns, and the same query has gone on")
	return d.printResult(ctx, "Quito")
}

func order(id int, city string) bson.D {
	total, _ := bson.ParseDecimal128(fmt.Sprintf("%d.95", 10+id%90))
	return bson.D{{Key: "_id", Value: id}, {Key: "customer", Value: bson.D{{Key: "name", Value: fmt.Sprint("customer ", id%40)}, {Key: "city", Value: city}}},
		{Key: "items", Value: bson.A{bson.D{{Key: "sku", Value: "tea"}, {Key: "quantity", Value: 1 + id%4}}}},
		{Key: "total", Value: total}, {Key: "weight", Value: 0.5}}
}

func (d *demo) fill(ctx context.Context) error {
	documents := make([]bson.D, orders)
	for id := range documents {
		documents[id] = order(id, []string{"Lagos", "Osaka", "Oslo"}[id%3])
	}
	_, err := d.Orders.InsertMany(ctx, documents)
	return err
}

func (d *demo) command(args ...string) *stack.Process {
	return d.Command(append([]string{"SCHEMA_REGISTRY_URL=" + d.registryURL}, settings...), args...)
}

// show runs a command, and prints and returns its output.
func (d *demo) show(args ...string) (string, error) {
	stage.Step("tailrace %s", strings.Join(args, " "))
	return stage.Show(d.command(args...))
}

// awaitVersion prints the line with which the bridge reports a version.
func (d *demo) awaitVersion(ctx context.Context, bridge *stack.Process, version int) error {
	return bridge.Await(ctx, func(context.Context) error {
		reports := slices.DeleteFunc(strings.Split(bridge.Log(), "\n"), func(line string) bool { return !strings.Contains(line, "new schema version") })
		if len(reports) < version {
			return fmt.Errorf("the bridge has reported %d versions", len(reports))
		}
		fmt.Println(reports[version-1])
		return nil
	})
}

func (d *demo) startQuery(ctx context.Context) error {
	table, err := d.show("schema", "shop.orders", "--as", "flink")
	if err != nil {
		return err
	}
	if err := d.flink.Execute(ctx, table); err != nil {
		return err
	}
	stage.Step("Flink SQL> %s", query)
	d.result, err = d.flink.Query(ctx, query)
	if err != nil {
		return err
	}
	return d.printResult(ctx, "Oslo")
}

// printResult waits until the query has counted every order, with those of the city that was written last.
func (d *demo) printResult(ctx context.Context, last string) error {
	want, err := d.Orders.CountDocuments(ctx, bson.D{})
	if err != nil {
		return err
	}
	return d.flink.Await(ctx, func(ctx context.Context) error {
		rows, err := d.result.Rows(ctx)
		table, counted := fmt.Sprintf("%-8s%8s%12s\n", "city", "orders", "revenue"), int64(0)
		for _, row := range rows {
			var city string
			var count int64
			var revenue float64
			_, unread := fmt.Sscanf(row, "[%q,%d,%g]", &city, &count, &revenue)
			err = errors.Join(err, unread)
			table += fmt.Sprintf("%-8s%8d%12.2f\n", city, count, revenue)
			counted += count
		}
		if err != nil || counted != want || !strings.Contains(table, last) {
			return errors.Join(err, fmt.Errorf("the query has counted %d orders of %d", counted, want))
		}
		fmt.Print(table)
		return nil
	})
}
