//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// liveChain is transforms that a collection of its own goes through, and that publish nothing if its name starts with "none". Each is a class, and then its
// options, between spaces. With if=PREDICATE or unless=PREDICATE the transform has that in place of the test of the topic.
type liveChain struct {
	name       string
	transforms []string
}

func chain(name string, transforms ...string) liveChain { return liveChain{name, transforms} }

// liveConnector is a connector whose chains each get the same writes. What the
// connector fails on, it skips, and the bridge makes a dead letter of it.
type liveConnector struct {
	name    string
	options map[string]string
	chains  []liveChain
}

var javaClasses = map[string]string{
	"unwrap":               "io.debezium.connector.mongodb.transforms.ExtractNewDocumentState",
	"outbox":               "io.debezium.connector.mongodb.transforms.outbox.MongoEventRouter",
	"ByLogicalTableRouter": "io.debezium.transforms.ByLogicalTableRouter",
	"HeaderToValue":        "io.debezium.transforms.HeaderToValue",
}

// livePredicates are those that a transform can name. Each must be false for the records of other chains.
var livePredicates = map[string]string{"marked": "HasHeaderKey name=mark", "tombstone": "RecordIsTombstone"}

func (c liveConnector) prefix(s *harness.Scenario) string { return s.Name + c.name }

// topic is where a chain's records end: a last router gathers all that have its name in their topics.
func (c liveConnector) topic(s *harness.Scenario) string { return c.prefix(s) + "-all" }

func (c liveConnector) config(s *harness.Scenario) map[string]string {
	config := map[string]string{"errors.tolerance": "all", "topic.prefix": c.prefix(s),
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "-1"}
	maps.Copy(config, c.options)
	lists := map[string][]string{}
	add := func(list, alias, text string) {
		words, prefix := strings.Split(text, " "), list+"."+alias+"."
		lists[list] = append(lists[list], alias)
		config[list] = strings.Join(lists[list], ",")
		config[prefix+"type"] = "org.apache.kafka.connect.transforms." + strings.TrimPrefix(list+".", "transforms.") + words[0]
		if class := javaClasses[words[0]]; class != "" {
			config[prefix+"type"] = class
		}
		for _, word := range words[1:] {
			name, value, _ := strings.Cut(word, "=")
			if name == "if" || name == "unless" {
				config[prefix+"negate"] = fmt.Sprint(name == "unless")
				name = "predicate"
			}
			config[prefix+name] = strings.ReplaceAll(value, "␣", " ")
		}
	}
	for name, text := range livePredicates {
		add("predicates", name, text)
	}
	for _, one := range c.chains {
		add("predicates", one.name, `TopicNameMatches pattern=.*\b`+one.name+`\b.*`)
		for i, text := range one.transforms {
			class, options, _ := strings.Cut(text, " ")
			add("transforms", fmt.Sprint(one.name, i), strings.TrimSpace(class+" if="+one.name+" "+options))
		}
	}
	// One topic spares hundreds, and a header keeps the name that the chain gave.
	add("transforms", "hoist", "HoistField$Key field=key")
	add("transforms", "topic", "InsertField$Key topic.field=topic")
	add("transforms", "header", "HeaderFrom$Key fields=topic headers=topic operation=copy")
	add("transforms", "extract", "ExtractField$Key field=key replace.null.with.default=false")
	add("transforms", "gather", "RegexRouter regex=.* replacement="+c.topic(s))
	return config
}

// compareLive runs connectors beside the bridges that `tailrace migrate` makes of them.
// The last write that write makes must be one that passes every connector's chain called "last".
func compareLive(s *harness.Scenario, connect *stack.Connect, connectors []liveConnector, write func(collections []string)) {
	collections := map[string]bool{}
	mark := func(id string) {
		runCommands(s, `{"insert":"last","documents":[{"_id":"`+id+`"}]}`)
	}
	mark("start-of-the-writes") // once a connector has copied this, it sees every later write
	for _, c := range connectors {
		for _, one := range c.chains {
			collections[one.name] = true
		}
		harness.Must(s.T, connect.Put(s.T.Context(), c.name, c.config(s)))
		settings := migrated(s, connectorFile(s, c.prefix(s), c.config(s)))
		s.Start(withPrefix("ours.", append(settings, "CONNECTOR_JAVA="+stack.JavaRelease, "DEAD_LETTER_TOPIC="+c.prefix(s)+"-dead"))...)
	}
	for _, c := range connectors {
		s.Reader(c.topic(s)).Await(1)
		s.Reader("ours." + c.topic(s)).Await(1)
	}
	write(slices.Sorted(maps.Keys(collections)))
	mark("end-of-the-writes")
	for _, c := range connectors {
		theirs, ours := readUntilMark(s, c.topic(s)), readUntilMark(s, "ours."+c.topic(s))
		for _, one := range c.chains {
			if len(theirs[one.name]) == 0 != strings.HasPrefix(one.name, "none") {
				s.T.Errorf("%s, %s: the connector publishes %d records", c.name, one.name, len(theirs[one.name]))
			}
			if diff := cmp.Diff(theirs[one.name], ours[one.name]); diff != "" {
				s.T.Errorf("%s, %s: (-connector +ours)\n%.3000s", c.name, one.name, diff)
			}
		}
	}
}

// readUntilMark returns the records of each chain, by the words in their topics.
func readUntilMark(s *harness.Scenario, topic string) map[string][]string {
	reader, byWord := s.Reader(topic), map[string][]string{}
	for seen := 0; ; {
		records := reader.Await(seen + 1)[seen:]
		for i, record := range asCaptured("", records) {
			if strings.Contains(string(records[i].Key)+string(records[i].Value), "end-of-the-writes") {
				return byWord
			}
			for _, word := range strings.FieldsFunc(record.Headers[len(record.Headers)-1][1], func(r rune) bool { return r == '.' || r == '-' }) {
				byWord[word] = append(byWord[word], record.Comparable())
			}
		}
		seen += len(records)
	}
}

func insertInto(s *harness.Scenario, collections []string, documents []bson.D) {
	for _, collection := range collections {
		_, err := s.DB.Collection(collection).InsertMany(s.T.Context(), documents)
		harness.Must(s.T, err)
	}
}

// envelopeChains work on Debezium's envelope, before or without unwrap.
var envelopeChains = []liveChain{
	chain("plain"),
	chain("after", "ExtractField$Value field=after", "ExtractField$Key field=id"),
	chain("nested", "ExtractField$Value field=updateDescription.`updatedFields` field.syntax.version=v2"),
	chain("flat", "ReplaceField$Value exclude=ts_ms,before renames=op:kind", "Flatten$Value delimiter=_"),
	chain("masked", "MaskField$Value fields=after,op", "MaskField$Key fields=id replacement=x"),
	chain("hoisted", "HoistField$Value field=all", "InsertField$Value static.field=s! static.value=v topic.field=where timestamp.field=at partition.field=p",
		"ReplaceField$Value renames=s:static"),
	chain("named", "SetSchemaMetadata$Value schema.name=a.Envelope schema.version=3", "SetSchemaMetadata$Key schema.name=b.Key", "unwrap"),
	chain("before", "InsertField$Value static.field=tenant static.value=t", "RegexRouter regex=(.*)\\.(?<last>[^.]+) replacement=x.${last}.\\$0$11",
		"RegexRouter regex=x.(.*).\\$0.* replacement=y.$1", "unwrap add.fields=tenant,op add.headers=tenant,op delete.tombstone.handling.mode=rewrite-with-tombstone"),
	chain("shared", "unwrap add.headers=op,db,rs,snapshot add.fields=snapshot,lsid,id,updateDescription.removedFields delete.tombstone.handling.mode=rewrite-with-tombstone"),
	chain("rekeyed", "ExtractField$Key field=id", "unwrap"),
	chain("logicalfirst", "ByLogicalTableRouter topic.regex=.* topic.replacement=x.logicalfirst"),
	chain("nonekept", "InsertHeader header=mark value.literal=1", "Filter if=marked"),
}

// rowChains work on what unwrap makes of the documents.
var rowChains = []liveChain{
	chain("flattened", "unwrap flatten.struct=true delete.tombstone.handling.mode=rewrite delete.tombstone.handling.mode.rewrite-with-id=true"),
	chain("documents", "unwrap array.encoding=document"),
	chain("both", "unwrap array.encoding=document flatten.struct=true flatten.struct.delimiter=. delete.tombstone.handling.mode=drop"),
	chain("avro", "unwrap field.name.adjustment.mode=avro"),
	chain("unicode", "unwrap field.name.adjustment.mode=avro_unicode"),
	chain("keyed", "unwrap", "ValueToKey fields=name,at,tags,home,ratio", "ReplaceField$Value include=name,count,nothing renames=name:label"),
	chain("logical", "unwrap", "ByLogicalTableRouter topic.regex=(.*)\\.logical topic.replacement=all.logical key.field.name=from key.field.regex=.*\\.(.*) key.field.replacement=$1"),
	chain("emptied", "unwrap", "MaskField$Value fields=name,count,big,ratio,ok,at,tags,note,_id"),
	chain("replaced", "unwrap", "MaskField$Value fields=name,count,big,ratio replacement=-4000000000.7"),
	chain("struct", "unwrap", "MaskField$Value fields=home"),
	chain("narrowed", "unwrap", "Cast$Value spec=count:int8,big:int32,ratio:int16,ok:int64,at:int32,numeral:int16", "Cast$Key spec=id:string"),
	chain("floats", "unwrap", "Cast$Value spec=count:float32,big:float32,ratio:float32,ok:float64,at:float64,numeral:float32"),
	chain("longs", "unwrap", "Cast$Value spec=ratio:int64,count:boolean,numeral:float64,name:boolean,big:float64"),
	chain("strings", "unwrap", "Cast$Value spec=count:string,ratio:string,ok:string,at:string,blob:string,price:string,note:string"),
	chain("whole", "unwrap", "ExtractField$Value field=ratio", "Cast$Value spec=boolean"),
	chain("printed", "unwrap", "TimestampConverter$Value field=at target.type=string format=G␣yyyy-MM-dd'T'HH:mm:ss.SSSXXX␣yy␣MMM␣MMMM␣E␣EEEE␣u␣D␣w␣YYYY␣h␣K␣k␣a␣Z␣z␣zzzz␣''S",
		"TimestampConverter$Value field=big target.type=Timestamp unix.precision=microseconds"),
	chain("dated", "unwrap", "TimestampConverter$Value field=at target.type=Date", "TimestampConverter$Value field=big target.type=Time",
		"HeaderFrom$Value fields=at,big headers=at,big operation=copy"),
	chain("parsed", "unwrap", "TimestampConverter$Value field=when target.type=unix unix.precision=nanoseconds format=yyyy-MM-dd'T'HH:mm:ss.SSSX",
		"TimestampConverter$Value field=at target.type=unix unix.precision=seconds"),
	chain("reparsed", "unwrap", "ExtractField$Value field=at", "TimestampConverter$Value target.type=string format=EEE,␣d␣MMM␣yy␣hhmmss␣a␣Z",
		"TimestampConverter$Value target.type=Timestamp format=EEE,␣d␣MMM␣yy␣hhmmss␣a␣Z"),
	chain("headers", "unwrap", "HeaderFrom$Value fields=name,ratio,at,tags,home,blob,note,lines headers=a,b,c,d,e,h,g,a operation=move",
		"InsertHeader header=n value.literal=007", "InsertHeader header=f value.literal=1.50", "InsertHeader header=v value.literal=1.2.3",
		"InsertHeader header=day value.literal=2024-02-29", "InsertHeader header=none value.literal=null", "InsertHeader header=port value.literal=80:tcp",
		"DropHeaders headers=b,__debezium.context.taskId", "HeaderToValue headers=n,f,day,v,c fields=n,f,day,v,c operation=move"),
	chain("message", "outbox route.by.field=kind collection.field.event.key=home collection.field.event.payload=home route.topic.replacement=message.${routedByValue}",
		"TimestampRouter timestamp.format=yyyy topic.format=${timestamp}.${topic}"),
	chain("expanded", "outbox route.by.field=kind route.topic.regex=(.)(.*) route.topic.replacement=expanded.$2 collection.field.event.key=count "+
		"collection.field.event.payload=home collection.expand.json.payload=true collection.field.event.id=at", "Flatten$Value"),
	chain("wrapped", "outbox route.by.field=kind route.topic.replacement=wrapped collection.field.event.key=name collection.field.event.payload=note "+
		"route.tombstone.on.empty.payload=true collection.field.additional.missing=ignore "+
		"collection.fields.additional.placement=count:envelope:n,ok:envelope,nothing:header,lines:header,big:header:b"),
}

func TestTransformsEqualThoseOfLiveConnect(t *testing.T) {
	t.Parallel()
	s := harness.New(t, harness.WithoutRace())
	connect, err := stack.StartConnect(t.Context(), stack.ConnectOptions{Brokers: s.Brokers})
	harness.Must(t, err)
	t.Cleanup(connect.Close)
	debezium := func(name, converter, mode string, chains ...liveChain) liveConnector {
		watched := s.NS("last")
		for _, one := range chains {
			watched += "," + s.NS(one.name)
		}
		return liveConnector{name, map[string]string{
			"connector.class": "io.debezium.connector.mongodb.MongoDbConnector", "mongodb.connection.string": s.MongoURI, "poll.interval.ms": "50",
			"filters.match.mode": "literal", "collection.include.list": watched, "capture.scope": "database", "capture.target": s.DB.Name(),
			"capture.mode": mode, "key.converter": converter, "value.converter": converter,
		}, chains}
	}
	// Without lookups, the deletes cannot race those of the updates.
	compareLive(s, connect, []liveConnector{
		debezium("schemas", jsonConverter, "change_streams", slices.Concat(envelopeChains, rowChains)...),
		debezium("text", stringConverter, "change_streams", chain("keyed", "unwrap", "ValueToKey fields=name,at,tags,home,ratio", "ReplaceField$Value exclude=blob"),
			chain("hoisted", "HoistField$Value field=all", "ExtractField$Value field=all.after field.syntax.version=V2", "HoistField$Value field=a", "InsertField$Value static.field=s static.value=v"),
			chain("plain", "Filter if=tombstone", "ReplaceField$Value exclude=ts_ms,source"),
			chain("after", "ExtractField$Value field=source.snapshot field.syntax.version=V2 replace.null.with.default=false", "HoistField$Value field=mark")),
	}, func(collections []string) {
		insertInto(s, collections, typedDocuments())
		for _, name := range collections {
			runCommands(s, `{"update":"`+name+`","updates":[{"q":{"_id":1},"u":{"$set":{"home.city":"Bonn","big":{"$numberLong":"7"}},"$unset":{"note":1}}}]}`,
				`{"delete":"`+name+`","deletes":[{"q":{"_id":2},"limit":1}]}`)
		}
	})
}
