package mongodb

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
)

const (
	// rereadInterval is how often the URI's file is read again.
	rereadInterval = 2 * time.Second
	// drainTimeout is how long requests under way may take to finish with the old credentials.
	drainTimeout = 30 * time.Second
)

var errNewCredentials = errors.New("the credentials in the URI's file have changed")

// followCredentials reconnects whenever the URI's file has new credentials that
// the server accepts. The file may change before the server does, or after.
//
// The rest of the URI stays as it was at the start: other hosts could be another
// cluster, which only a start checks for.
func (c *Client) followCredentials(ctx context.Context, settings Settings, inUse string, with options.ClientOptions) {
	for ticks := time.Tick(rereadInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		uri, err := settings.uri()
		if err != nil || uri == inUse {
			continue
		}
		parsed, err := Options("MONGO_URI", uri, "")
		if err != nil || parsed.Auth == nil { // the file may be half written
			continue
		}
		with.Auth = parsed.Auth
		if canLogIn(ctx, with) && c.reconnect(with) {
			inUse = uri
		}
	}
}

func canLogIn(ctx context.Context, with options.ClientOptions) bool {
	trial, err := mongo.Connect(&with)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, ShortTimeout)
	defer cancel()
	defer func() { _ = trial.Disconnect(ctx) }()
	return trial.Ping(ctx, readpref.PrimaryPreferred()) == nil
}

// reconnect replaces every connection, since those of a user that has been
// dropped stay open and are refused everything.
func (c *Client) reconnect(with options.ClientOptions) bool {
	old := c.Driver()
	if c.connect(with) != nil {
		return false
	}
	c.terms.end(errNewCredentials)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		_ = old.Disconnect(ctx)
	}()
	return true
}
