package registry

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	requestTimeout = 10 * time.Second
	longestAnswer  = 16 << 20 // a lookup's answer repeats the schema
	contentType    = "application/vnd.schemaregistry.v1+json"

	// The registry's codes for a subject, a version and a schema that it does not have.
	firstNotFound, lastNotFound = 40401, 40403
)

type request struct {
	Schema string `json:"schema"`
	Type   Type   `json:"schemaType,omitempty"`
}

// answer has the fields that we read, of every kind of answer.
type answer struct {
	ID         *uint32  `json:"id"`
	Compatible bool     `json:"is_compatible"`
	Reasons    []string `json:"messages"`
	ErrorCode  int      `json:"error_code"`
	Message    string   `json:"message"`
}

// post sends a schema to each address in turn, until one is available.
func (s Settings) post(ctx context.Context, path string, schema Schema) (reply answer, err error) {
	if schema.Type == Avro { // the default, and registries before Confluent's 5.5 know no other
		schema.Type = ""
	}
	body, err := json.Marshal(request{Schema: schema.Text, Type: schema.Type})
	if err != nil {
		return answer{}, err
	}
	err = s.validateURLs()
	for _, address := range s.URLs {
		reply, err = s.postTo(ctx, strings.TrimRight(address, "/")+path, body)
		if !errors.Is(err, ErrUnavailable) {
			break
		}
	}
	return reply, err
}

func (s Settings) postTo(ctx context.Context, address string, body []byte) (answer, error) {
	authorization, err := s.authorization()
	if err != nil {
		return answer{}, err
	}
	config, err := s.tlsFiles().Config()
	if err != nil {
		return answer{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Content-Type", contentType)
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	// Requests are rare, and each should see rotated files, so none keeps its connection.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true}
	response, err := (&http.Client{Transport: transport, Timeout: requestTimeout}).Do(request)
	if err != nil {
		return answer{}, unanswered(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer))
	if err != nil {
		return answer{}, unanswered(err)
	}
	return readAnswer(response.StatusCode, text)
}

func unanswered(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w: name the registry's authority in TAILRACE_SCHEMA_REGISTRY_TLS_CA", err)
	}
	// crypto/tls exports no type for an alert that it receives.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return fmt.Errorf("%w: check TAILRACE_SCHEMA_REGISTRY_TLS_CERT and _KEY", err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func readAnswer(status int, body []byte) (reply answer, _ error) {
	// A proxy's refusal need not be JSON, and then its status says it all.
	malformed := json.Unmarshal(body, &reply)
	said := strings.TrimSpace(fmt.Sprintf("it answered %d %s", status, excerpt(reply.Message)))
	switch {
	case status == http.StatusOK && malformed == nil:
		return reply, nil
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return answer{}, fmt.Errorf("%w: %s", ErrUnavailable, said)
	case status == http.StatusUnauthorized || status == http.StatusForbidden: // its message may echo the login
		return answer{}, fmt.Errorf("it answered %d: check TAILRACE_SCHEMA_REGISTRY_USERNAME and its password, or TAILRACE_SCHEMA_REGISTRY_TOKEN, "+
			"and the right to use the subject", status)
	case status == http.StatusNotFound && firstNotFound <= reply.ErrorCode && reply.ErrorCode <= lastNotFound:
		return answer{}, ErrNotRegistered
	case status == http.StatusConflict:
		return answer{}, fmt.Errorf("%s: make the schema compatible with the subject's, or publish to a new TAILRACE_TOPIC", said)
	default:
		return answer{}, fmt.Errorf("%s: check TAILRACE_SCHEMA_REGISTRY_URL and TAILRACE_AVRO_SCHEMA", said)
	}
}

// excerpt shortens the registry's words, which can hold whole schemas.
func excerpt(text string) string { return fmt.Sprintf("%.500s", text) }
