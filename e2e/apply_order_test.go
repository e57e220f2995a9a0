//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestKeysKeepTheirOrderWhenPartitionsAreAdoptedAheadOfApply(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.Set("TOPIC_PARTITIONS=2")
	const documents = 100
	orders := m.Writer("orders")
	orders.Insert(documents)
	setAll := func(version int) {
		_, err := orders.Collection.UpdateMany(t.Context(), bson.D{}, bson.M{"$set": bson.M{"version": version}})
		harness.Must(t, err)
	}
	bridge, applier := m.Run(), m.apply()
	m.equal(applier, "orders")
	applier.Stop()
	for version, partitions := range []int{3, 5} {
		setAll(version)
		m.expectCount(orders.Topic, (version+2)*documents)
		bridge.Stop()
		m.growTopic(orders.Topic, partitions)
		bridge = m.Run(fmt.Sprint("TOPIC_PARTITIONS=", partitions))
	}
	setAll(2)
	m.expectCount(orders.Topic, 4*documents)
	applier = m.launch(nil, "apply", "--finish")
	m.exits(applier.Wait(), 0)
	harness.Must(t, m.differs("orders"))
}

func TestALateIndexChangeOfAReplacedApplyIsUndone(t *testing.T) {
	t.Parallel()
	target := harness.StartMongo(t, stack.MongoOptions{})
	m := newMirror(t).mirrorOn(target.URI)
	m.needs(6, "events for indexes")
	const create, drop = `{"createIndexes":"orders","indexes":[{"key":{"v":1},"name":"v"}]}`, `{"dropIndexes":"orders","index":"v"}`
	m.Writer("orders").Insert(5)
	m.Run()
	applier := m.apply()
	m.equal(applier, "orders")
	for _, late := range []struct{ command, first, then string }{{"createIndexes", create, drop}, {"dropIndexes", drop, create}} {
		if late.first == drop {
			m.do(create)
			m.defined(applier, "orders")
		}
		m.holdCommand(target.Members[0], late.command, 12_000, func() { m.do("%s", late.first) })
		applier.Stop()
		m.do("%s", late.then)
		applier = m.apply()
		applier.Until("the late command has run", func() error {
			reply, err := target.Members[0].Admin(t.Context(), bson.D{{Key: "currentOp", Value: 1}, {Key: "command." + late.command, Value: "orders"}})
			if operations, _ := bson.Raw(reply.Lookup("inprog").Value).Values(); err == nil && len(operations) > 0 {
				err = errors.New("it is still held")
			}
			return err
		})
		m.defined(applier, "orders")
	}
}

func TestApplyParksWhenItsTargetWasReplacedWhileItWasDown(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	orders := m.Writer("orders")
	orders.Insert(5)
	m.Run()
	applier := m.apply()
	m.equal(applier, "orders")
	applier.Stop()
	m.onCopy(`{"drop":"orders"}`)
	m.onCopy(`{"create":"orders"}`)
	m.exits(m.command("apply", "--finish"), 1, "dropped on the target")
	m.exits(m.Command("snapshot", orders.Topic), 0)
	m.equal(m.apply(), "orders")
}
