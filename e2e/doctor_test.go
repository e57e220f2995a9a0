//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

type doctorFinding struct{ Area, Check, Level, Message, Remedy string }

// diagnosis is the output of `doctor --json`.
type diagnosis struct {
	Faults, Warnings, Unchecked int
	Findings                    []doctorFinding
}

// diagnose also requires the exit status to follow the faults, and no password to be shown.
func (s scene) diagnose() (d diagnosis) {
	s.t.Helper()
	result := s.Command("doctor", "--json")
	if err := json.Unmarshal([]byte(result.Stdout), &d); err != nil || result.Code != min(1, d.Faults) || strings.Contains(result.Stdout+result.Stderr, "hunter") {
		s.t.Fatalf("exit %d, %v:\n%s%s", result.Code, err, result.Stdout, result.Stderr)
	}
	return d
}

// has looks for a finding, named as "area check", with all these texts in its message and remedy.
func (d diagnosis) has(check, level string, texts ...string) error {
	if slices.ContainsFunc(d.Findings, func(f doctorFinding) bool {
		return f.Area+" "+f.Check == check && f.Level == level && lacks(f.Message+"\n"+f.Remedy, texts...) == nil
	}) {
		return nil
	}
	return fmt.Errorf("no %s of %s with %q in %+v", level, check, texts, d.Findings)
}

// doctorFinds asks until there is a finding, since a busy machine can leave any check unmade.
func (s scene) doctorFinds(check, level string, texts ...string) (d diagnosis) {
	s.t.Helper()
	harness.Eventually(s.t, "the doctor's finding", func() error {
		d = s.diagnose()
		return d.has(check, level, texts...)
	})
	return d
}

func TestDoctorPassesASoundSetUpBeforeAndAfterItRuns(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.put("orders", bson.M{})
	s.doctorFinds("kafka positions", "ok", "the next run is the first")
	s.Run()
	s.doctorFinds("kafka positions", "ok", "1 collection")
	s.doctorFinds("kafka checkpoint topic", "ok", "is compacted")
	s.exits(s.Command("doctor"), 0, "MongoDB\n", "Kafka\n", "Faults: 0.")
	s.exits(s.Launch([]string{"WATCH"}, "doctor").Wait(), 2, "TAILRACE_WATCH")
}

func TestDoctorFindsSettingsThatLeakOrPark(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("*")
	s.put("users", bson.M{"email": "a", "cards": bson.A{bson.M{"number": 1}}})
	s.Set("FIELDS_MASK=email,cards.number")
	s.doctorFinds("mongodb hidden fields", "ok")
	s.Set("FIELDS_MASK=email,Cards.number,$email", "RULE_PII_MATCH="+s.NS("user"), "RULE_PII_FIELDS_MASK=phone")
	s.doctorFinds("mongodb hidden fields", "warning", "$email, Cards.number")
	s.doctorFinds("mongodb collections", "warning", s.NS("user")+" of TAILRACE_RULE_PII_MATCH")
	s.exits(s.Start("RULE_PII_MATCH="+s.NS("Users")).Wait(), 2, "TAILRACE_RULE_PII_MATCH", "letter case")
	s.Set("FORMAT=document", "ENCODING=avro", "AVRO_SCHEMA=validator", "SCHEMA_REGISTRY_URL=http://"+s.Brokers[0])
	s.doctorFinds("mongodb formats", "fault", s.NS("users"), "$jsonSchema")
}

func TestDoctorChangesNothingOnNewServers(t *testing.T) {
	t.Parallel()
	// A single broker with Kafka's default, on which no transaction can ever begin.
	kafka := harness.StartKafka(t, stack.KafkaOptions{Properties: map[string]string{
		"transaction.state.log.replication.factor": "3", "auto.create.topics.enable": "true"}})
	s := newScene(t, harness.OnKafka(kafka.Brokers()))
	held := func() string {
		topics, err := s.Admin.ListTopicsWithInternal(t.Context())
		harness.Must(t, err)
		groups, err := s.Admin.ListGroups(t.Context())
		harness.Must(t, err)
		databases, err := s.Mongo.ListDatabaseNames(t.Context(), bson.M{"name": bson.Regex{Pattern: s.Name}})
		harness.Must(t, err)
		return fmt.Sprint(topics.Names(), groups.Groups(), databases)
	}
	before := held()
	s.doctorFinds("kafka coordinators", "fault", "transaction.state.log.replication.factor=3", "server.properties")
	s.doctorFinds("kafka acls", "ok")
	s.exits(s.Command("doctor"), 1, "FAULT", "remedy: ")
	if after := held(); after != before {
		t.Errorf("the servers held %s, and now %s", before, after)
	}
}

func TestDoctorEndsWithinTenSecondsWhenServersAreDown(t *testing.T) {
	t.Parallel()
	for _, outage := range []struct{ mongo, kafka string }{{"refuses", "up"}, {"up", "refuses"}, {"silent", "silent"}} {
		t.Run(fmt.Sprintf("MongoDB %s, Kafka %s", outage.mongo, outage.kafka), func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			mongo, kafka := s.mongoProxy(), s.Proxy()
			map[string]func(){"up": func() {}, "refuses": mongo.Close, "silent": func() { harness.Must(t, mongo.Silence()) }}[outage.mongo]()
			map[string]func(){"up": func() {}, "refuses": kafka.Cut, "silent": kafka.Silence}[outage.kafka]()
			harness.Binary(t)
			began := time.Now()
			d := s.diagnose()
			if took := time.Since(began); took > 10*time.Second {
				t.Errorf("it took %s", took)
			}
			for _, end := range []struct{ area, state, variable, later string }{
				{"mongodb", outage.mongo, "TAILRACE_MONGO_URI", "privileges"}, {"kafka", outage.kafka, "TAILRACE_KAFKA_BROKERS", "acls"},
			} {
				if end.state == "up" {
					s.doctorFinds(end.area+" "+end.later, "ok")
					continue
				}
				harness.Must(t, d.has(end.area+" connection", "fault", end.variable))
				harness.Must(t, d.has(end.area+" "+end.later, "unchecked"))
				if slices.ContainsFunc(d.Findings, func(f doctorFinding) bool { return f.Area == end.area && f.Level == "ok" }) {
					t.Errorf("a check of %s passed: %+v", end.area, d)
				}
			}
		})
	}
}

func TestDoctorFindsFaultyTopics(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Watch("orders", "a_b", "users")
	s.Set("FORMAT=document", "TOPIC_REPLICAS=3")
	s.CreateTopic(s.CheckpointTopic, 1, "cleanup.policy=compact,delete")
	s.CreateTopic(s.NS("orders"), 1)
	s.CreateTopic(s.NS("a.b"), 1)
	s.doctorFinds("kafka checkpoint topic", "fault", "kafka-configs.sh --bootstrap-server "+s.Brokers[0], "cleanup.policy=compact")
	s.doctorFinds("kafka message size", "warning", s.NS("orders"), "--add-config max.message.bytes", "ON_OVERSIZE")
	s.doctorFinds("kafka topics", "warning", s.NS("orders"), "--add-config cleanup.policy=compact")
	s.doctorFinds("kafka topics", "fault", s.NS("users"), "TAILRACE_TOPIC_REPLICAS=1")
	s.doctorFinds("kafka topic names", "warning", s.NS("a_b")+" collides with "+s.NS("a.b"))
	s.Set("AUDIT_TOPIC=" + s.Name + "_checkpoints")
	s.doctorFinds("kafka topic names", "fault", "TAILRACE_AUDIT_TOPIC")

	s.alterTopic(s.CheckpointTopic, "cleanup.policy", "compact")
	damaged := &kgo.Record{Topic: s.CheckpointTopic, Key: []byte(s.Name + "/plan"), Value: []byte("{")}
	harness.Must(t, s.Kafka.ProduceSync(t.Context(), damaged).FirstErr())
	s.doctorFinds("kafka positions", "fault", "unreadable", "checkpoints import")
}

// testDoctor is part of TestSecuredKafkaIsReachedWithEachMechanism.
func (k securedKafka) testDoctor(t *testing.T) {
	k.run(t, "the doctor names a wrong login and each missing ACL", func(scenario *harness.Scenario) {
		s := scene{scenario, scenario.T.(*testing.T)}
		s.put("orders", bson.M{})
		s.Set(k.login("scram-sha-256", "KAFKA_USERNAME="+s.Name, "KAFKA_PASSWORD=hunter2", "FORMAT=document")...)
		s.doctorFinds("kafka connection", "fault", "the login was refused", "TAILRACE_KAFKA_USERNAME")

		securitySetPassword(scenario, stack.Password)
		s.Set("KAFKA_PASSWORD=" + stack.Password)
		for _, acl := range securityManualACLs(t) {
			s.doctorFinds("kafka acls", "fault", "kafka-acls.sh", "--operation "+acl.operation, "--"+acl.resource+" "+acl.nameIn(scenario))
			acl.grant(scenario)
		}
		s.doctorFinds("kafka acls", "ok")
	})
}
