// Package mongodb is the connection to a MongoDB cluster, for those who read it
// and those who write to it: the client, what kind of server it has reached, and
// what each of that server's errors means.
package mongodb

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"tailrace/internal/setting"
)

// Settings say where MongoDB is.
type Settings struct {
	URI     setting.Secret `env:"MONGO_URI"`
	URIFile string         `env:"MONGO_URI_FILE"`
}

// Validate checks the URI without connecting.
func (s Settings) Validate() error {
	uri, err := s.uri()
	if err != nil || strings.HasPrefix(uri, "mongodb+srv://") { // parsing that form asks DNS
		return err
	}
	_, err = Options("MONGO_URI", uri, "")
	return err
}

func (s Settings) uri() (string, error) {
	uri, err := setting.Reveal("MONGO_URI", s.URI, s.URIFile)
	if uri == "" {
		uri = "mongodb://127.0.0.1:27017"
	}
	return uri, err
}

var credentials = regexp.MustCompile(`(?s)://.*@`)

// Options parses the URI that a variable holds. Its errors hold no password.
func Options(variable, uri, appName string) (*options.ClientOptions, error) {
	// A short wait for a server brings the reason for an outage to the log soon.
	parsed := options.Client().SetAppName(appName).SetServerSelectionTimeout(3 * time.Second).ApplyURI(uri)
	err := parsed.Validate()
	if err == nil {
		return parsed, nil
	}
	if credentials.MatchString(uri) {
		// The driver quotes what it cannot parse, which may be part of a password.
		if err = options.Client().ApplyURI(credentials.ReplaceAllString(uri, "://user:password@")).Validate(); err == nil {
			err = errors.New("percent-encode any of : / ? # [ ] @ % in the user name and the password")
		}
	}
	return nil, setting.Invalid(variable, fmt.Errorf("not a URI such as mongodb://user:password@host:27017/?replicaSet=rs0: %w", err))
}

// Client is a connection to one cluster, safe for concurrent use.
type Client struct {
	mongo      *mongo.Client
	preference *readpref.ReadPref
	background sync.WaitGroup

	// Server is set by Inspect, which must succeed before anything is read.
	Server Server

	mu      sync.Mutex
	primary string
	term    context.Context // ends when another member becomes primary
	endTerm context.CancelFunc
}

// Connect prepares a client. It does not wait for a server.
func Connect(settings Settings, appName string) (*Client, error) {
	uri, err := settings.uri()
	if err != nil {
		return nil, err
	}
	parsed, err := Options("MONGO_URI", uri, appName)
	if err != nil {
		return nil, err
	}
	c := &Client{preference: parsed.ReadPreference}
	if c.preference == nil {
		c.preference = readpref.Primary()
	}
	c.term, c.endTerm = context.WithCancel(context.Background())
	// Change streams refuse any read concern but majority, and we keep our own deadlines.
	parsed.ReadConcern, parsed.Timeout = nil, nil
	parsed.SetServerMonitor(&event.ServerMonitor{ServerDescriptionChanged: c.noticePrimary})
	if c.mongo, err = mongo.Connect(parsed); err != nil {
		return nil, setting.Invalid("MONGO_URI", err)
	}
	return c, nil
}

// Driver returns the underlying client, for checks that only read.
func (c *Client) Driver() *mongo.Client { return c.mongo }

// ReadPreference returns the URI's read preference, or the primary.
func (c *Client) ReadPreference() *readpref.ReadPref { return c.preference }

// Go runs a task that Close waits for, such as ending a cursor.
func (c *Client) Go(task func()) { c.background.Go(task) }

// closeTimeout is a little longer than an idle change stream's getMore.
const closeTimeout = 1500 * time.Millisecond

// Close gives closed streams a moment to end their cursors, and disconnects.
func (c *Client) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	go func() {
		c.background.Wait()
		_ = c.mongo.Disconnect(ctx)
		cancel()
	}()
	<-ctx.Done()
}

// A cursor stays on its member whatever role that takes, and a request to a
// vanished primary hangs. Ending the term makes every request choose again.
func (c *Client) noticePrimary(changed *event.ServerDescriptionChangedEvent) {
	if changed.NewDescription.Kind != "RSPrimary" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.primary != "" && c.primary != changed.Address.String() {
		c.endTerm()
		c.term, c.endTerm = context.WithCancel(context.Background())
	}
	c.primary = changed.Address.String()
}

// Term returns a context that ends when another member becomes primary.
func (c *Client) Term() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.term
}

var (
	// ErrElection ends a request that began under an earlier primary.
	ErrElection = errors.New("another member became primary")
	// ErrSilent ends a request that has had no answer in time.
	ErrSilent = errors.New("MongoDB does not answer")
)

// Request runs call until it returns, the term ends or the timeout passes. It
// cancels rather than sets a deadline, under which the driver would retry unseen.
func Request(ctx, term context.Context, timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(term, func() { cancel(ErrElection) })()
	defer time.AfterFunc(timeout, func() { cancel(fmt.Errorf("%w within %s", ErrSilent, timeout)) }).Stop()
	err := call(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
