package migrate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Remote is a connector on a running Kafka Connect cluster. It is only read.
type Remote struct {
	base *url.URL
	name string
}

// NewRemote takes the URL of a worker's REST API, with any login in it, and a connector's name.
func NewRemote(address, name string) (*Remote, error) {
	base, err := url.Parse(strings.TrimSpace(address))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" { // the cause would quote the login
		return nil, errors.New("Connect's address is not a URL such as http://connect:8083") //nolint:staticcheck // Connect is a name
	}
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/connectors"), ""
	return &Remote{base, strings.TrimSpace(name)}, nil
}

func (r *Remote) get(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	address := r.base.JoinPath(path)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(reply.Body, largestFile+1))
	if reply.StatusCode != http.StatusOK {
		var failure struct{ Message string }
		_ = json.Unmarshal(body, &failure) // a proxy's page has none
		return nil, fmt.Errorf("GET %s answers %d %q", address.Redacted(), reply.StatusCode, cmp.Or(failure.Message, http.StatusText(reply.StatusCode)))
	}
	return body, err
}

func (r *Remote) own(ctx context.Context, part string) ([]byte, error) {
	return r.get(ctx, "connectors/"+url.PathEscape(r.name)+"/"+part)
}

// Options returns the connector's settings, in which Connect leaves placeholders as they are.
func (r *Remote) Options(ctx context.Context) (Options, error) {
	body, err := r.own(ctx, "config")
	if err != nil {
		return nil, err
	}
	return Read(bytes.NewReader(body), "")
}

type remoteStatus struct {
	Connector struct{ State, Version string }
	Tasks     []json.RawMessage
}

func (r *Remote) status(ctx context.Context) (status remoteStatus, err error) {
	body, err := r.own(ctx, "status")
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

// Version returns the connector's release, or zero if the worker does not say. Before
// Kafka 4.1 the status lacks it, and a worker has one release of each plugin.
func (r *Remote) Version(ctx context.Context, class string) (version Version) {
	if status, err := r.status(ctx); err == nil && version.UnmarshalText([]byte(status.Connector.Version)) == nil {
		return version
	}
	var plugins []struct{ Class, Version string }
	if body, err := r.get(ctx, "connector-plugins"); err == nil && json.Unmarshal(body, &plugins) == nil {
		for _, plugin := range plugins {
			if plugin.Class == class {
				_ = version.UnmarshalText([]byte(plugin.Version))
			}
		}
	}
	return version
}

// RequireStopped returns an error unless the connector has stored its last offset.
func (r *Remote) RequireStopped(ctx context.Context) error {
	status, err := r.status(ctx)
	if err == nil && (status.Connector.State != "STOPPED" || len(status.Tasks) > 0) {
		return fmt.Errorf("connector %s is %s with %d tasks: stop it with PUT /connectors/%[1]s/stop, and wait until it is STOPPED with none",
			r.name, status.Connector.State, len(status.Tasks))
	}
	return err
}

// Offsets asks Connect for the connector's offsets, which needs Kafka 3.5.
func (r *Remote) Offsets(ctx context.Context) (Offsets, error) {
	body, err := r.own(ctx, "offsets")
	if err != nil {
		return nil, err
	}
	return ReadOffsets(bytes.NewReader(body), r.name)
}
