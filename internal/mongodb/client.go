// Package mongodb is the connection to a MongoDB cluster, for those who read it
// and those who write to it: the client, what kind of server it has reached, and
// what each of that server's errors means.
package mongodb

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"tailrace/internal/setting"
)

// Client is a connection to one cluster, safe for concurrent use.
type Client struct {
	driver     atomic.Pointer[mongo.Client]
	preference *readpref.ReadPref
	terms      *terms
	background sync.WaitGroup
	stop       context.CancelFunc // ends the watch on the URI's file

	// Server is set by Inspect, which must succeed before anything is read.
	Server Server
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
	// Change streams refuse any read concern but majority, and we keep our own deadlines.
	parsed.ReadConcern = nil
	parsed.Timeout = nil
	// Each change stream keeps a connection waiting, so the workers are the pool's limit.
	parsed.SetMaxPoolSize(0)

	c := &Client{preference: parsed.ReadPreference}
	if c.preference == nil {
		c.preference = readpref.Primary()
	}
	c.terms = newTerms(c.preference.Mode() != readpref.PrimaryMode)
	if err := c.connect(*parsed); err != nil {
		return nil, setting.Invalid("MONGO_URI", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	if settings.URIFile != "" || settings.PasswordFile != "" {
		c.Go(func() { c.followCredentials(ctx, settings, uri, *parsed) })
	}
	return c, nil
}

// connect makes a new driver client the one that requests use.
func (c *Client) connect(with options.ClientOptions) error {
	driver, err := mongo.Connect(with.SetServerMonitor(&event.ServerMonitor{ServerDescriptionChanged: c.terms.memberChanged}))
	if err == nil {
		c.driver.Store(driver)
	}
	return err
}

// Driver returns the driver's client. Another takes its place when the
// credentials change, so nothing made from it should outlast a failure.
func (c *Client) Driver() *mongo.Client { return c.driver.Load() }

// ReadPreference returns the URI's read preference, or the primary.
func (c *Client) ReadPreference() *readpref.ReadPref { return c.preference }

// Term returns a context that ends when requests under way should be made
// again: after an election, the loss of a member or a change of credentials.
func (c *Client) Term() context.Context { return c.terms.current() }

// Go runs a task that Close waits for, such as ending a cursor.
func (c *Client) Go(task func()) { c.background.Go(task) }

// closeTimeout is a little longer than an idle change stream's getMore.
const closeTimeout = 1500 * time.Millisecond

// Close gives closed streams a moment to end their cursors, and disconnects.
func (c *Client) Close() {
	c.stop()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	go func() {
		c.background.Wait()
		_ = c.Driver().Disconnect(ctx)
		cancel()
	}()
	<-ctx.Done()
}
