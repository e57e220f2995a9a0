package stack

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
)

// Proxy is a toxiproxy inside this process, in front of one TCP address.
type Proxy struct {
	Address string
	proxy   *toxiproxy.Proxy
}

// Direction is the half of a connection that a toxic acts on.
type Direction string

// The two directions.
const (
	Requests Direction = "upstream"
	Replies  Direction = "downstream"
)

// StartProxy forwards a free port to upstream.
func StartProxy(upstream string) (*Proxy, error) {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	address := FreeAddress()
	p := &Proxy{Address: address, proxy: toxiproxy.NewProxy(server, upstream, address, upstream)}
	return p, p.proxy.Start()
}

// Toxic adds one of toxiproxy's faults to all present and future connections.
func (p *Proxy) Toxic(kind string, direction Direction, attributes map[string]int64) error {
	toxic, err := json.Marshal(struct {
		Type       string           `json:"type"`
		Stream     Direction        `json:"stream"`
		Attributes map[string]int64 `json:"attributes"`
	}{kind, direction, attributes})
	if err != nil {
		return err
	}
	if _, err := p.proxy.Toxics.AddToxicJson(bytes.NewReader(toxic)); err != nil {
		return fmt.Errorf("add the toxic %s: %w", kind, err)
	}
	return nil
}

// Delay holds every reply back.
func (p *Proxy) Delay(by time.Duration) error {
	return p.Toxic("latency", Replies, map[string]int64{"latency": by.Milliseconds()})
}

// Throttle limits what each connection can send to the server.
func (p *Proxy) Throttle(kilobytesPerSecond int64) error {
	return p.Toxic("bandwidth", Requests, map[string]int64{"rate": kilobytesPerSecond})
}

// Silence discards all traffic and closes nothing, as a dead network does.
func (p *Proxy) Silence() error {
	if err := p.Toxic("timeout", Requests, map[string]int64{"timeout": 0}); err != nil {
		return err
	}
	return p.Toxic("timeout", Replies, map[string]int64{"timeout": 0})
}

// Heal removes every toxic and undoes Close.
func (p *Proxy) Heal() error {
	p.proxy.Toxics.ResetToxics(context.Background())
	if p.proxy.Enabled {
		return nil
	}
	return p.proxy.Start()
}

// Close ends all connections and refuses new ones.
func (p *Proxy) Close() { p.proxy.Stop() }
