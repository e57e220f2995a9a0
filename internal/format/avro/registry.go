package avro

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/iskorotkov/avro/v2/registry"

	"tailrace/internal/setting"
)

// ErrUnavailable marks a registry's fault that may pass by itself.
var ErrUnavailable = errors.New("the schema registry is unavailable")

func (s Settings) newRegistry() (*registry.Client, error) {
	address, err := url.Parse(strings.TrimSpace(s.Registry))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.User != nil {
		return nil, setting.Invalid("SCHEMA_REGISTRY_URL", errors.New("the avro encoding needs a URL such as https://registry:8081, with any login in TAILRACE_SCHEMA_REGISTRY_USERNAME and _PASSWORD"))
	}
	password, err := setting.Reveal("SCHEMA_REGISTRY_PASSWORD", s.Password, s.PasswordFile)
	if err != nil {
		return nil, err
	}
	// Each client makes one request, so it keeps no connection.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if s.CA != "" {
		roots := x509.NewCertPool()
		if pem, err := os.ReadFile(s.CA); err != nil {
			return nil, setting.Invalid("SCHEMA_REGISTRY_TLS_CA", err)
		} else if !roots.AppendCertsFromPEM(pem) {
			return nil, setting.Invalid("SCHEMA_REGISTRY_TLS_CA", fmt.Errorf("%s holds no PEM certificate", s.CA))
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return registry.NewClient(address.String(), registry.WithBasicAuth(s.Username, password),
		registry.WithHTTPClient(&http.Client{Transport: transport, Timeout: 10 * time.Second}))
}

// Register enters the codec's schema as that of a topic's values, and has the
// codec name it in every value. Until then the schema id is 0.
func (c *Codec) Register(ctx context.Context, s Settings, topic string) error {
	client, err := s.newRegistry()
	if err != nil {
		return err
	}
	subject := topic + "-value"
	id, _, err := client.CreateSchema(ctx, subject, c.schema)
	if err != nil {
		return fmt.Errorf("register the Avro schema of %s: %w", subject, explain(err))
	}
	c.id = uint32(id)
	c.schema = ""
	return nil
}

func explain(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: name the registry's authority in TAILRACE_SCHEMA_REGISTRY_TLS_CA", err)
	}
	refusal, answered := errors.AsType[registry.Error](err)
	switch status := refusal.StatusCode; {
	case !answered || status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w: check TAILRACE_SCHEMA_REGISTRY_USERNAME, its password and its right to write the subject", err)
	case status == http.StatusConflict:
		return fmt.Errorf("%w: make the schema compatible with the subject's, or publish to a new TAILRACE_TOPIC", err)
	default:
		return fmt.Errorf("%w: check TAILRACE_SCHEMA_REGISTRY_URL and TAILRACE_AVRO_SCHEMA", err)
	}
}
