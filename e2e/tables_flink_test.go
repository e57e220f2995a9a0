//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// One job runs throughout, over two tables of the topic. The first has the columns from before
// the drift, and so reads later versions. The second has those to come, and reads earlier ones.
func TestFlinkKeepsATableEqualThroughDriftAndAKill(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	fake, _ := s.withRegistry()
	s.Set("FORMAT=document", "ENCODING=avro", "AVRO_SCHEMA=infer", "KEY_ENCODING=avro", "FIELDS_EXCLUDE=card")
	s.placeOrders("orders", 0, 20)
	bridge := s.Run()
	printed := s.Command("schema", s.NS("orders"), "--as", "flink")
	s.exits(printed, 0)
	later := strings.NewReplacer("TABLE `orders` (", "TABLE `later` (`weight__string` STRING, `coupon` STRING,", "`name` STRING", "`name` STRING, `vip` BOOLEAN")

	flink, err := stack.StartFlink(t.Context())
	harness.Must(t, err)
	t.Cleanup(flink.Close)
	harness.Must(t, errors.Join(flink.Execute(t.Context(), printed.Stdout), flink.Execute(t.Context(), later.Replace(printed.Stdout))))
	columns := []string{"orders._id", "orders.items", "orders.total", "orders.placed", "orders.weight", "orders.note", "later.customer", "later.weight__string", "later.coupon"}
	table, err := flink.Query(t.Context(), "SELECT "+strings.Join(columns, ", ")+" FROM orders JOIN later ON orders._id = later._id")
	harness.Must(t, err)
	awaitEqual := func() {
		want := s.rowsOf("orders")
		harness.Eventually(t, "the table equals the collection", func() error {
			rows, err := table.Rows(t.Context())
			harness.Must(t, err)
			for i, row := range rows {
				rows[i] = s.named(columns, row)
			}
			if difference := cmp.Diff(want, s.canonical(rows)); difference != "" {
				return fmt.Errorf("%s\n%s", difference, flink.LogTail(20))
			}
			return nil
		})
	}
	awaitEqual()

	drift[0](s, "orders")
	awaitEqual()
	// The kill comes when a version is stored and not yet registered.
	fake.Down.Store(true)
	drift[1](s, "orders")
	bridge.AwaitLog("parked", "registry")
	bridge.Kill()
	fake.Down.Store(false)
	drift[2](s, "orders")
	s.Run()
	awaitEqual()
	if versions := fake.Versions(s.NS("orders") + "-value"); len(versions) != 4 {
		t.Errorf("the registry has the versions %v", versions)
	}
}

// named turns a row that is a JSON array into an object.
func (s scene) named(columns []string, row string) string {
	var values []json.RawMessage
	harness.Must(s.t, json.Unmarshal([]byte(row), &values))
	fields := make([]string, len(values))
	for i, value := range values {
		_, name, _ := strings.Cut(columns[i], ".")
		fields[i] = fmt.Sprintf("%q:%s", name, value)
	}
	return "{" + strings.Join(fields, ",") + "}"
}
