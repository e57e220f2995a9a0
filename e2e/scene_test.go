//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tailrace/e2e/harness"
)

// scene is a scenario with the steps that the tests of the stream have in common.
type scene struct {
	*harness.Scenario
	t *testing.T
}

func newScene(t *testing.T, options ...harness.Option) scene {
	return scene{harness.New(t, options...), t}
}

// do runs a command, given as Extended JSON, in the scenario's database.
func (s scene) do(command string, values ...any) {
	s.t.Helper()
	s.doIn(s.DB.Name(), command, values...)
}

func (s scene) doIn(database, command string, values ...any) bson.Raw {
	s.t.Helper()
	var parsed bson.D
	harness.Must(s.t, bson.UnmarshalExtJSON(fmt.Appendf(nil, command, values...), false, &parsed))
	reply, err := s.Mongo.Database(database).RunCommand(s.t.Context(), parsed).Raw()
	harness.Must(s.t, err)
	return reply
}

func (s scene) put(collection string, document bson.M) {
	s.t.Helper()
	_, err := s.DB.Collection(collection).InsertOne(s.t.Context(), document)
	harness.Must(s.t, err)
}

func (s scene) set(collection string, id int, fields bson.M) {
	s.t.Helper()
	_, err := s.DB.Collection(collection).UpdateByID(s.t.Context(), id, bson.M{"$set": fields})
	harness.Must(s.t, err)
}

func (s scene) remove(collection string, id int) {
	s.t.Helper()
	_, err := s.DB.Collection(collection).DeleteOne(s.t.Context(), bson.M{"_id": id})
	harness.Must(s.t, err)
}

// needs ends a test of a feature that the server under test is too old for.
func (s scene) needs(major int32, feature string) {
	if s.major() < major {
		s.t.Skipf("MongoDB %d has no %s", s.major(), feature)
	}
}

func (s scene) major() int32 {
	return s.doIn("admin", `{"buildInfo":1}`).Lookup("versionArray", "0").Int32()
}

// expect waits until a topic of one partition holds exactly these records, each
// written as its operation and, for a document, its _id.
func (s scene) expect(topic string, want ...string) []harness.Record {
	s.t.Helper()
	return s.Reader(topic).Until("the records of "+topic, func(records []harness.Record) error {
		var got []string
		for _, record := range records {
			id, isDocument := strings.CutPrefix(string(record.Key), `{"_id":`)
			if got = append(got, record.Op()); isDocument {
				got[len(got)-1] += " " + strings.TrimSuffix(id, "}")
			}
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return nil
	})
}

type auditLine struct {
	Type, NS, Message, Time string
	Omitted                 []string
	Event                   json.RawMessage
}

// audited waits for an audit record, and returns it.
func (s scene) audited(kind, namespace string) (found auditLine) {
	s.t.Helper()
	s.Reader(s.Name+".audit").Until("an audit record "+kind+" of "+namespace, func(records []harness.Record) error {
		for _, record := range records {
			if harness.Must(s.t, json.Unmarshal(record.Value, &found)); found.Type == kind && found.NS == namespace && found.Time != "" {
				return nil
			}
		}
		return fmt.Errorf("not among %v", records)
	})
	return found
}

// listed waits until `checkpoints list` prints all these texts.
func (s scene) listed(texts ...string) (output string) {
	s.t.Helper()
	harness.Eventually(s.t, "the checkpoint list", func() error {
		output = s.Command("checkpoints", "list").Stdout
		return lacks(output, texts...)
	})
	return output
}

// exits requires a command's exit status, and these texts in what it printed.
func (s scene) exits(result harness.Result, code int, texts ...string) {
	s.t.Helper()
	if err := lacks(result.Stdout+result.Stderr, texts...); err != nil || result.Code != code {
		s.t.Fatalf("exit %d, want %d; %v\n%s%s", result.Code, code, err, result.Stdout, result.Stderr)
	}
}

func (s scene) topicNames() []string {
	topics, err := s.Admin.ListTopics(s.t.Context())
	harness.Must(s.t, err)
	return slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.Contains(name, s.Name) })
}

func (s scene) alterTopic(topic, name, value string) {
	s.t.Helper()
	_, err := s.Admin.AlterTopicConfigs(s.t.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	harness.Must(s.t, err)
	harness.Eventually(s.t, "the topic's new setting", func() error {
		described, err := s.Admin.DescribeTopicConfigs(s.t.Context(), topic)
		if err == nil && !slices.ContainsFunc(described[0].Configs, func(c kadm.Config) bool { return c.Key == name && c.MaybeValue() == value }) {
			err = fmt.Errorf("%s is not %s", name, value)
		}
		return err
	})
}

func lacks(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in %q", part, text)
		}
	}
	return nil
}

// noise returns text that does not compress.
func noise(length int) string {
	var text strings.Builder
	for text.Len() < length {
		text.WriteString(rand.Text())
	}
	return text.String()[:length]
}
