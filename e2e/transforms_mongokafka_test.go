//go:build e2e

package e2e

import (
	"maps"
	"os"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/extjson/bsontest"
)

const givenSchema = `{"type":"record","name":"Row","namespace":"shop","fields":[
	{"name":"_id","type":"string"}, {"name":"count","type":["null","float"],"default":null}, {"name":"big","type":"int","default":7},
	{"name":"ratio","type":["long","null"]}, {"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},
	{"name":"price","type":["null","double"]}, {"name":"name","type":["null","bytes"]}, {"name":"note","type":"string","default":"none"},
	{"name":"home.geo.lat","type":"float","default":1.1}, {"name":"ok","type":"boolean","default":true},
	{"name":"home","type":["null",{"type":"record","name":"Home","fields":[{"name":"city","type":"string"},{"name":"geo","type":"string"}]}]},
	{"name":"other","type":["null","Home"]},
	{"name":"lines","type":["null",{"type":"array","items":{"type":"map","values":"string"}}]}]}`

// MongoDB's connector is not on Maven Central, so this runs where MONGO_KAFKA names a folder with its jars.
func TestSchemasEqualThoseOfLiveMongoKafka(t *testing.T) {
	t.Parallel()
	jars := os.Getenv("MONGO_KAFKA")
	if jars == "" {
		t.Skip("MONGO_KAFKA is not set")
	}
	s := harness.New(t, harness.WithoutRace())
	connect, err := stack.StartConnect(t.Context(), stack.ConnectOptions{Brokers: s.Brokers, Plugins: []string{jars}})
	harness.Must(t, err)
	t.Cleanup(connect.Close)
	connector := func(name string, options map[string]string, chains ...liveChain) liveConnector {
		config := map[string]string{
			"connector.class": "com.mongodb.kafka.connect.MongoSourceConnector", "connection.uri": s.MongoURI, "database": s.DB.Name(),
			"startup.mode": "copy_existing", "poll.await.time.ms": "100", "output.format.value": "schema", "key.converter": jsonConverter, "value.converter": jsonConverter,
		}
		maps.Copy(config, options)
		return liveConnector{name, config, append(chains, chain("plain"))}
	}
	const formatter, only = "com.mongodb.kafka.connect.source.json.formatter.", "publish.full.document.only"
	compareLive(s, connect, []liveConnector{
		connector("default", map[string]string{"output.format.key": "schema"}, chain("flat", "Flatten$Value")),
		connector("events", map[string]string{"output.schema.infer.value": "true", "output.format.key": "schema", "key.converter": stringConverter,
			"output.json.formatter": formatter + "SimplifiedJson", "value.converter.decimal.format": "NUMERIC",
			"output.schema.key": `{"type":"record","name":"Key","fields":[{"name":"documentKey._id","type":"string"},{"name":"ns","type":{"type":"map","values":"string"}}]}`}),
		connector("inferred", map[string]string{"output.schema.infer.value": "true", only: "true", only + ".tombstone.on.delete": "true", "output.json.formatter": formatter + "ExtendedJson"},
			chain("flat", "Flatten$Value"), chain("cast", "Cast$Value spec=price:int32"), chain("text", "Cast$Value spec=price:string"), chain("masked", "MaskField$Value fields=price")),
		connector("given", map[string]string{"output.schema.value": givenSchema, only: "true"},
			chain("flat", "ReplaceField$Value exclude=lines,home", "Flatten$Value"), chain("cast", "Cast$Value spec=big:string,count:float64")),
	}, func(collections []string) {
		insertInto(s, collections, typedDocuments())
		var generated []bson.D
		for seed := range 2 * generatedDocuments {
			generated = append(generated, bson.D{{Key: "_id", Value: 100 + seed}, {Key: "v", Value: bson.Raw(bsontest.Documents(3).Example(seed))}})
		}
		insertInto(s, []string{"plain"}, generated)
		runCommands(s, `{"insert":"plain","documents":[{"_id":{"b":1,"a":{"c":[]}},"v":[{"b":null,"_id":{"x":[1]}},{"a":[[],[1]],"b":2},{"a":[["x"]]}],"w":[null,1],"x":[1,{"$numberLong":"2"}]}]}`,
			`{"update":"plain","updates":[{"q":{"_id":1},"u":{"$set":{"home.city":"Bonn"},"$unset":{"note":1}}},{"q":{"_id":3},"u":{"n":1}},`+
				`{"q":{"_id":4},"u":[{"$set":{"lines":{"$slice":["$lines",1]}}}]}]}`, `{"delete":"plain","deletes":[{"q":{"_id":2},"limit":1}]}`)
		replay(s, capturedWrite{DB: s.DB.Name(), Command: []byte(`{"insert":"plain","documents":[{"_id":-1}]}`), Txn: new(1)})
	})
}
