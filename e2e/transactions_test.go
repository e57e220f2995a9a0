//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/change"
)

// transact runs commands, given as Extended JSON, in one transaction.
func (s scene) transact(commands ...string) {
	s.t.Helper()
	harness.Must(s.t, s.DB.Client().UseSession(s.t.Context(), func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (_ any, err error) {
			for i := 0; i < len(commands) && err == nil; i++ {
				var command bson.D
				harness.Must(s.t, bson.UnmarshalExtJSON([]byte(commands[i]), false, &command))
				err = s.DB.RunCommand(ctx, command).Err()
			}
			return nil, err
		})
		return err
	}))
}

type transactionEnd struct {
	ID          string
	Events      int `json:"event_count"`
	Collections map[string]int
}

// wholeTransactions waits until each transaction in some topics has an END record that counts
// its records, and those are numbered from 1. It drops replays, and returns the END records.
func (s scene) wholeTransactions(atLeast int, topics ...string) (ends []transactionEnd) {
	s.t.Helper()
	s.Reader(s.Name+".transactions").Until("whole transactions", func(records []harness.Record) error {
		counts, indexes, seen := map[string]map[string]int{}, map[string][]int{}, map[string]bool{}
		for _, topic := range topics {
			for _, record := range s.Reader(topic).Read() {
				id := record.Header("tailrace.txn")
				if id == "" || seen[record.Position()] {
					continue
				}
				seen[record.Position()] = true
				if counts[id] == nil {
					counts[id] = map[string]int{}
				}
				counts[id][record.Header("tailrace.ns")]++
				index, _ := strconv.Atoi(record.Header("tailrace.txn.index"))
				indexes[id] = append(indexes[id], index)
			}
		}
		ends = make([]transactionEnd, len(records))
		ended := map[string]bool{}
		for i, record := range records {
			end := &ends[i]
			harness.Must(s.t, json.Unmarshal(record.Value, end))
			ended[end.ID] = true
			numbers := slices.Compact(slices.Sorted(slices.Values(indexes[end.ID])))
			if !maps.Equal(counts[end.ID], end.Collections) || len(numbers) != end.Events || numbers[0] != 1 || numbers[end.Events-1] != end.Events {
				return fmt.Errorf("%s ends records %v with the indexes %v", record.Value, counts[end.ID], numbers)
			}
		}
		if len(ended) < max(atLeast, len(counts)) {
			return fmt.Errorf("%d transactions have ended, %d have records, and %d are due", len(ended), len(counts), atLeast)
		}
		return nil
	})
	return ends
}

func TestCollectionsThatShareATransactionKeepTheirOwnFormatsAndImages(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.needs(6, "stored images")
	s.Watch("plain", "imaged", "keys")
	s.Set("TRANSACTION_TOPIC={name}.transactions", "TOPIC_PARTITIONS=1", "SNAPSHOT=never", "RULE_KEYS_MATCH="+s.NS("keys"), "RULE_KEYS_FORMAT=key",
		"RULE_IMAGED_MATCH="+s.NS("imaged"), "RULE_IMAGED_BEFORE=required", "RULE_IMAGED_FULL_DOCUMENT=required")
	var updates []string
	for _, name := range []string{"plain", "imaged", "keys"} {
		s.do(`{"create":%q,"changeStreamPreAndPostImages":{"enabled":true}}`, name)
		s.put(name, bson.M{"_id": 1, "n": 1})
		updates = append(updates, fmt.Sprintf(`{"update":%q,"updates":[{"q":{"_id":1},"u":{"$inc":{"n":1}}}]}`, name))
	}
	if result := s.Command("doctor"); result.Code != 0 {
		t.Errorf("doctor exits with %d:\n%s", result.Code, result.Stdout)
	}
	s.Run()
	s.transact(updates...)
	if ends := s.wholeTransactions(1, s.NS("plain"), s.NS("imaged"), s.NS("keys")); len(ends) != 1 || ends[0].Events != 3 {
		t.Errorf("the END records are %+v", ends)
	}
	for name, want := range map[string]int{"plain": 0, "imaged": 2} {
		if value := s.Reader(s.NS(name)).Await(1)[0].Value; bytes.Count(value, []byte(`"fullDocument`)) != want {
			t.Errorf("%s should have %d images: %s", name, want, value)
		}
	}
}

func TestPreviewShowsTransactionsOfKeysAlone(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders")
	s.do(`{"create":"orders"}`)
	preview := s.Launch([]string{"TRANSACTION_TOPIC={name}.transactions", "FORMAT=key"}, "preview")
	preview.Until("the END record is shown", func() error {
		s.transact(`{"insert":"orders","documents":[{"n":1},{"n":2}]}`)
		return lacks(preview.Stdout(), s.Name+".transactions", "event_count", "tailrace.txn.index")
	})
}

func TestTransactionAcrossShardsHasOneEndAlsoAfterACrash(t *testing.T) {
	t.Parallel()
	c := newDocumentCluster(t, "TRANSACTION_TOPIC={name}.transactions", "DELIVERY=exactly-once")
	c.Watch("orders", "carts")
	c.shard()
	c.do(`{"create":"carts"}`)
	const transactions = 40
	bridge := c.Run()
	for i := range transactions {
		c.transact(`{"insert":"orders","documents":[{"k":1},{"k":101},{"k":2},{"k":102}]}`, `{"insert":"carts","documents":[{}]}`)
		if i == transactions/2 {
			c.wholeTransactions(1, c.NS("orders"), c.NS("carts"))
			c.transact(`{"insert":"orders","documents":[{"k":1},{"k":101},{"k":2},{"k":102}]}`, `{"insert":"carts","documents":[{}]}`)
			c.Crash(bridge)
			c.Start()
		}
	}
	ends := c.wholeTransactions(transactions+1, c.NS("orders"), c.NS("carts"))
	if len(ends) != transactions+1 || slices.ContainsFunc(ends, func(end transactionEnd) bool { return end.Events != 5 }) {
		t.Errorf("the END records are %+v", ends)
	}
}

func TestTransactionWaitsForAShardThatCommitsLate(t *testing.T) {
	t.Parallel()
	servers := harness.StartMongo(t, stack.MongoOptions{Shards: 2})
	s := newScene(t, harness.OnMongo(servers.URI))
	s.doIn("admin", `{"enableSharding":%q,"primaryShard":%q}`, s.DB.Name(), servers.Members[0].Set)
	documentCluster{scene: s, servers: servers, admin: s.Mongo.Database("admin")}.shard()
	s.Run("TRANSACTION_TOPIC={name}.transactions")

	// The coordinator tells the second shard again and again, for six seconds.
	failCommits := func(mode string) {
		_, err := servers.Members[1].Admin(t.Context(), bson.D{{Key: "configureFailPoint", Value: "failCommand"}, {Key: "mode", Value: mode},
			{Key: "data", Value: bson.M{"failCommands": bson.A{"commitTransaction"}, "errorCode": 189, "failInternalCommands": true}}})
		if err != nil {
			t.Error(err)
		}
	}
	failCommits("alwaysOn")
	defer time.AfterFunc(6*time.Second, func() { failCommits("off") }).Stop()
	s.transact(`{"insert":"orders","documents":[{"k":1}]}`, `{"insert":"orders","documents":[{"k":101}]}`)
	records := s.Reader(s.NS("orders")).Await(2)
	first, second := change.Position(records[0].Position()).Clock(), change.Position(records[1].Position()).Clock()
	if first.Sub(second).Abs() < 4*time.Second {
		t.Fatalf("the shards committed at %s and %s", first, second)
	}
	if ends := s.wholeTransactions(1, s.NS("orders")); len(ends) != 1 || ends[0].Events != 2 {
		t.Errorf("the END records are %+v", ends)
	}
}

func TestTransactionMetadataEqualsThatOfLiveDebezium(t *testing.T) {
	t.Parallel()
	s := newScene(t, harness.WithoutRace())
	connect, err := stack.StartConnect(t.Context(), stack.ConnectOptions{Brokers: s.Brokers})
	harness.Must(t, err)
	t.Cleanup(connect.Close)
	// Once a connector has copied these rows, it sees every later write.
	row := `{"_id":%q,"aggregatetype":"outbox","aggregateid":"a","payload":"text"}`
	s.do(`{"insert":"people","documents":[{"_id":"first"}]}`)
	s.do(`{"insert":"things","documents":[{"_id":"first"}]}`)
	s.do(`{"insert":"outbox","documents":[`+row+`]}`, "first")
	three := "collection.include.list=" + s.NS("people") + "," + s.NS("things") + "," + s.NS("outbox")
	all := []liveCase{
		{"schemas", "people", []string{three, "capture.mode=change_streams"}, 7},
		{"bare", "people", []string{three, "capture.mode=change_streams", "skipped.operations=u", "value.converter.schemas.enable=false", "key.converter.schemas.enable=false"}, 6},
		{"routed", "outbox", []string{"transforms=t", outboxTransform, "key.converter=" + stringConverter, "value.converter=" + stringConverter,
			"transforms.t.route.topic.replacement=" + s.Name + "routed." + s.NS("${routedByValue}")}, 3},
	}
	for _, pair := range all {
		config := pair.config(s.Scenario)
		config["provide.transaction.metadata"] = "true"
		harness.Must(t, connect.Put(t.Context(), pair.name, config))
		settings := withPrefix("ours.", migrated(s.Scenario, connectorFile(s.Scenario, pair.prefix(s.Scenario), config)))
		s.Start(append(settings, "CONNECTOR_JAVA="+stack.JavaRelease)...)
	}
	for _, pair := range all {
		compareWithDebezium(s.Scenario, pair.topic(s.Scenario), 1)
	}
	s.transact(`{"insert":"people","documents":[{"_id":1}]}`, `{"insert":"things","documents":[{"_id":1}]}`, fmt.Sprintf(`{"insert":"outbox","documents":[`+row+`]}`, "a"),
		`{"update":"people","updates":[{"q":{"_id":1},"u":{"$set":{"n":1}}}]}`, `{"delete":"people","deletes":[{"q":{"_id":1},"limit":1}]}`,
		`{"delete":"outbox","deletes":[{"q":{"_id":"a"},"limit":1}]}`)
	s.transact(`{"insert":"people","documents":[{"_id":2}]}`, fmt.Sprintf(`{"insert":"outbox","documents":[`+row+`]}`, "b"))
	// Debezium ends a transaction at the next event.
	s.do(`{"insert":"people","documents":[{"_id":3}]}`)
	s.do(`{"delete":"outbox","deletes":[{"q":{"_id":"b"},"limit":1}]}`)
	for _, pair := range all {
		compareWithDebezium(s.Scenario, pair.topic(s.Scenario), pair.records)
		topic := pair.prefix(s.Scenario) + ".transaction"
		if diff := cmp.Diff(withoutEndTimes(s.Reader(topic).Await(4)), withoutEndTimes(s.Reader("ours."+topic).Await(4))); diff != "" {
			t.Errorf("%s: (-Debezium +ours)\n%s", topic, diff)
		}
	}
}

var endTime = regexp.MustCompile(`(END.*ts_ms(?:":|=))\d+`)

// withoutEndTimes lists each partition's records. Debezium gives an END record the time of the next event.
func withoutEndTimes(records []harness.Record) map[int32][]string {
	partitions := map[int32][]string{}
	for _, record := range records {
		partitions[record.Partition] = append(partitions[record.Partition],
			fmt.Sprintf("%s %s %v", record.Key, endTime.ReplaceAll(record.Value, []byte("$1")), record.Headers))
	}
	return partitions
}
