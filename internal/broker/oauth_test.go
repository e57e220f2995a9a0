package broker

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/segmentio/kafka-go"
)

func TestTokenIsReusedUntilTheSecretChangesOrTheBrokerRefusesIt(t *testing.T) {
	var issued atomic.Int32
	endpoint := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, secret, _ := r.BasicAuth()
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s-%d","expires_in":3600}`, secret, issued.Add(1))
	}))
	defer endpoint.Close()
	dir := t.TempDir()
	write := func(name string, contents []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), contents, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	mechanism := &oauth{settings: Settings{
		TLSCA:    write("authority", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: endpoint.Certificate().Raw})),
		Username: "client", PasswordFile: write("secret", []byte("old\n")),
		OAuthTokenURL: endpoint.URL, OAuthExtensions: []string{"cluster=one"},
	}}
	presents := func(token string) {
		t.Helper()
		if _, greeting, err := mechanism.Start(t.Context()); string(greeting) != "n,,\x01auth=Bearer "+token+"\x01cluster=one\x01\x01" {
			t.Fatalf("%q does not present %s: %v", greeting, token, err)
		}
	}
	presents("old-1")
	presents("old-1")
	write("secret", []byte("new"))
	presents("new-2")
	if _, _, err := mechanism.Next(t.Context(), []byte(`{"status":"invalid_token"}`)); !errors.Is(err, kafka.SASLAuthenticationFailed) {
		t.Fatal(err)
	}
	presents("new-3")
}

func TestTokenFileIsReadForEachLogin(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	settings := Settings{Brokers: []string{"broker.test"}, SASL: OAuthBearer, OAuthTokenFile: file}
	mechanism := settings.mechanism()
	for _, token := range []string{"first.a-b_c", "second.d=="} {
		if err := errors.Join(os.WriteFile(file, []byte(token+"\n"), 0o600), settings.Validate()); err != nil {
			t.Fatal(err)
		}
		if _, greeting, err := mechanism.Start(t.Context()); string(greeting) != "n,,\x01auth=Bearer "+token+"\x01\x01" {
			t.Fatalf("%q does not present %s: %v", greeting, token, err)
		}
	}
}
