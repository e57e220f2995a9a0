package registry_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/internal/registry"
	"tailrace/internal/registry/registrytest"
	"tailrace/internal/setting"
)

func record(fields string) registry.Schema {
	return registry.Schema{Type: registry.Avro, Name: "shop.Order", Text: `{"type":"record","name":"shop.Order","fields":[` + fields + `]}`}
}

func serve(t *testing.T, handler http.Handler) registry.Settings {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return registry.Settings{URLs: setting.List{server.URL + "/"}, AutoRegister: true}
}

func writeFile(t *testing.T, path string, contents []byte) string {
	t.Helper()
	if err := os.WriteFile(path, contents, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSchemaOfEachTypeIsFoundOnlyOnceRegistered(t *testing.T) {
	fake := new(registrytest.Registry)
	writer := serve(t, fake)
	reader := writer
	reader.AutoRegister = false
	for subject, schema := range map[string]registry.Schema{
		"a/b ?-value": record(""),
		"protobuf":    {Type: registry.Protobuf, Text: `syntax = "proto3"; message Order {}`},
		"json":        {Type: registry.JSONSchema, Text: `{"type":"object"}`},
	} {
		if _, err := reader.ID(t.Context(), subject, schema); !errors.Is(err, registry.ErrNotRegistered) || len(fake.Versions(subject)) > 0 {
			t.Errorf("before %s is registered: %v", subject, err)
		}
		registered, err := writer.ID(t.Context(), subject, schema)
		found, lookupErr := reader.ID(t.Context(), subject, schema)
		stored, _ := fake.ByID(found)
		if err != nil || lookupErr != nil || found != registered || stored.Subject != subject || stored.Text != schema.Text ||
			schema.Type != registry.Avro && stored.Type != schema.Type {
			t.Errorf("%s has the ids %d and %d, of %+v: %v, %v", subject, registered, found, stored, err, lookupErr)
		}
	}
}

func TestCheckTellsWhetherASchemaWouldBeTaken(t *testing.T) {
	s := serve(t, new(registrytest.Registry))
	for i, c := range []struct {
		fields     string
		compatible bool
	}{
		{`{"name":"a","type":"long"}`, true},
		{`{"name":"a","type":"long"},{"name":"b","type":["null","long"],"default":null}`, true},
		{`{"name":"a","type":"string"}`, false},
	} {
		verdict, err := s.Check(t.Context(), "s", record(c.fields))
		_, refusal := s.ID(t.Context(), "s", record(c.fields))
		if err != nil || verdict.Compatible != c.compatible || (verdict.Reasons == "") != c.compatible || (refusal == nil) != c.compatible {
			t.Errorf("version %d: %+v, %v, %v", i+1, verdict, err, refusal)
		}
	}
}

func TestFaultIsRetriedOrNamesItsRemedy(t *testing.T) {
	for status, want := range map[int]string{503: "unavailable", 429: "unavailable", 401: "USERNAME", 409: "compatible", 404: "URL", 200: "URL"} {
		s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		_, err := s.ID(t.Context(), "s", record(""))
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, registry.ErrUnavailable) != (want == "unavailable") {
			t.Errorf("%d: %v", status, err)
		}
	}
}

func TestNextAddressIsTriedWhileOneIsDown(t *testing.T) {
	down := new(registrytest.Registry)
	down.Down.Store(true)
	s := serve(t, down)
	s.URLs = append(s.URLs, serve(t, new(registrytest.Registry)).URLs...)
	if id, err := s.ID(t.Context(), "s", record("")); id != 1 || err != nil {
		t.Error(id, err)
	}
}

func TestRotatedTokenIsSentAndNeverShown(t *testing.T) {
	fake := new(registrytest.Registry)
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sent := r.Header.Get("Authorization"); sent != "Bearer new" {
			http.Error(w, `{"message":"`+sent+`"}`, http.StatusUnauthorized)
			return
		}
		fake.ServeHTTP(w, r)
	}))
	s.TokenFile = writeFile(t, filepath.Join(t.TempDir(), "token"), []byte("expired\n"))
	if _, err := s.ID(t.Context(), "s", record("")); err == nil || strings.Contains(err.Error(), "expired") {
		t.Errorf("with the old token: %v", err)
	}
	writeFile(t, s.TokenFile, []byte("new\n"))
	if _, err := s.ID(t.Context(), "s", record("")); err != nil {
		t.Errorf("with the new token: %v", err)
	}
}

func TestMutualTLSNamesTheFileThatIsMissing(t *testing.T) {
	server := httptest.NewUnstartedServer(new(registrytest.Registry))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
	server.StartTLS()
	defer server.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	file := writeFile(t, filepath.Join(t.TempDir(), "all.pem"), append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...))
	for want, s := range map[string]registry.Settings{"TLS_CA": {}, "TLS_CERT": {TLSCA: file}, "": {TLSCA: file, TLSCert: file, TLSKey: file}} {
		s.URLs, s.AutoRegister = setting.List{server.URL}, true
		_, err := s.ID(t.Context(), "s", record(""))
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("without %q: %v", want, err)
		}
	}
}

func TestFaultySettingIsNamed(t *testing.T) {
	address := setting.List{"https://127.0.0.1"}
	for want, s := range map[string]registry.Settings{
		"URL: the encoding needs":        {},
		"URL: the encoding needs a URL":  {URLs: setting.List{address[0], "https://ada:s3cret@127.0.0.1"}},
		"TOKEN: a token takes no":        {URLs: address, Token: "s3cret", Username: "ada"},
		"TOKEN: must hold one bearer":    {URLs: address, Token: "s3cret\r\nHost: a"},
		"TLS_KEY: is required":           {URLs: address, TLSCert: "client.pem"},
		"TLS_CA: takes the path of a PE": {URLs: address, TLSCA: "-----BEGIN s3cret"},
	} {
		if err := s.Validate(); !setting.IsError(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestSubjectFollowsTheStrategy(t *testing.T) {
	for typed, want := range map[string]string{
		"topic": "orders-key", " Record": "shop.Order", "topic_record,": "orders-shop.Order", "TopicNameStrategy": "orders-key",
		"io.confluent.kafka.serializers.subject.TopicRecordNameStrategy": "orders-shop.Order",
	} {
		var s registry.Settings
		if err := s.Strategy.UnmarshalText([]byte(typed)); err != nil || s.Subject("orders", registry.Key, record("")) != want {
			t.Errorf("%q gives %s: %v", typed, s.Subject("orders", registry.Key, record("")), err)
		}
	}
}
