package migrate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestConnectIsReadBehindALoginThatNoErrorShows(t *testing.T) {
	const class = "io.debezium.connector.mongodb.MongoDbConnector"
	replies := map[string]string{ // as before Kafka 4.1, whose status has no version
		"/api/connectors/a%2Fb%20c/config":  `{"name":"a/b c","connector.class":"` + class + `"}`,
		"/api/connectors/a%2Fb%20c/status":  `{"connector":{"state":"STOPPED"},"tasks":[{"id":0}]}`,
		"/api/connectors/a%2Fb%20c/offsets": `{"offsets":[{"partition":{"server_id":"p"},"offset":{"sec":1,"ord":1}},{"partition":{"server_id":"q"},"offset":null}]}`,
		"/api/connector-plugins":            `[{"class":"` + class + `","version":"2.7.4.Final"},{"class":"other","version":"9.9"}]`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" || r.Method != http.MethodGet || replies[r.URL.EscapedPath()] == "" {
			http.Error(w, `{"message":"not found"}`, http.StatusNotFound)
			return
		}
		_, _ = fmt.Fprint(w, replies[r.URL.EscapedPath()])
	}))
	defer server.Close()
	address := strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/api/connectors/"
	remote, err := NewRemote(address, " a/b c")
	if err != nil {
		t.Fatal(err)
	}
	if options, err := remote.Options(t.Context()); err != nil || options["name"] != "a/b c" {
		t.Error(options, err)
	}
	if version := remote.Version(t.Context(), class); version != (Version{2, 7}) {
		t.Errorf("the release is %s", version)
	}
	if offsets, err := remote.Offsets(t.Context()); err != nil || fmt.Sprint(offsets) != `["a/b c" map["server_id":"p"]]` {
		t.Error(offsets, err)
	}
	if remote.RequireStopped(t.Context()) == nil {
		t.Error("a connector with a task passes for stopped")
	}

	remote.name = "nobody"
	_, missing := remote.Options(t.Context())
	server.Close()
	_, unanswered := remote.Options(t.Context())
	_, malformed := NewRemote("http://me:hunter2%@connect", "a")
	for _, err := range []error{missing, unanswered, malformed} {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error is %v", err)
		}
	}
}

func FuzzReadOffsets(f *testing.F) {
	f.Add(`{"offsets":[{"partition":{"server_id":"p"},"offset":{"sec":1,"ord":1}}]}`)
	m, err := translateText(dz)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		offsets, err := ReadOffsets(strings.NewReader(text), "app")
		if err != nil {
			return
		}
		if found, err := m.find(offsets, map[string]string{"server_id": "p"}); err == nil && found.position == "" && !found.inSnapshot {
			t.Fatalf("%s gives no position and no error", text)
		}
	})
}
