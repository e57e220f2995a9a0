package oplog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tailrace/internal/mongodb"
	"tailrace/internal/source"
)

// releases are those on which TestOplogGivesTheEventsOfTheChangeStream has passed.
var releases = []string{"6.0", "7.0", "8.0", "8.3"}

// An UnusableError says why a worker cannot catch up from the oplog, for as long as nothing is changed.
type UnusableError struct{ cause string }

func (e *UnusableError) Error() string { return e.cause }

// ErrUnauthorized is the UnusableError of a user who lacks the privilege.
var ErrUnauthorized = &UnusableError{`the MongoDB user may not read the oplog: grant it find on {db: "local", collection: "oplog.rs"}`}

// Obstacle returns an *UnusableError if the kind of cluster or a pipeline rules the oplog out.
func Obstacle(server mongodb.Server, pipeline source.Pipeline) error {
	switch {
	case server.Sharded:
		return &UnusableError{"mongos does not show the shards' oplogs"}
	case pipeline != "":
		return &UnusableError{"only a change stream can run TAILRACE_PIPELINE"}
	case server.Major < 6:
		return otherRelease(fmt.Sprint(server.Major))
	}
	return nil
}

func otherRelease(release string) error {
	return &UnusableError{fmt.Sprintf("this is MongoDB %s, and the oplog is read only on %s", release, strings.Join(releases, ", "))}
}

// Check returns an *UnusableError if a replica set's release or the user's privileges rule the oplog out.
func Check(ctx context.Context, client *mongodb.Client) error {
	if _, err := inspect(ctx, client.Term(), client); err != nil {
		return err
	}
	_, err := run(ctx, client.Term(), client, "local", mongodb.ShortTimeout, bson.D{{Key: "find", Value: "oplog.rs"}, {Key: "limit", Value: 1},
		{Key: "projection", Value: bson.M{"ts": 1}}, {Key: "comment", Value: "tailrace catch-up check"}})
	return err
}

// inspect returns the server as it is now, which an upgrade may have changed since the client began.
func inspect(ctx, term context.Context, client *mongodb.Client) (mongodb.Server, error) {
	reply, err := run(ctx, term, client, "admin", mongodb.ShortTimeout, bson.D{{Key: "buildInfo", Value: 1}})
	if err != nil {
		return mongodb.Server{}, err
	}
	version, _ := reply.Lookup("version").StringValueOK()
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // 0.0 is not on the list either
	if release := fmt.Sprintf("%d.%d", major, minor); !slices.Contains(releases, release) {
		return mongodb.Server{}, otherRelease(release)
	}
	return mongodb.Server{Major: major}, nil
}

// run runs a command on a member that a change stream could be on.
func run(ctx, term context.Context, client *mongodb.Client, database string, timeout time.Duration, command bson.D) (reply bson.Raw, err error) {
	err = mongodb.Request(ctx, term, timeout, func(ctx context.Context) (err error) {
		reply, err = client.Driver().Database(database).RunCommand(ctx, command, options.RunCmd().SetReadPreference(client.ReadPreference())).Raw()
		return err
	})
	switch {
	case mongodb.Unauthorized(err):
		return nil, ErrUnauthorized
	case mongodb.Rejected(err):
		return nil, &UnusableError{fmt.Sprintf("MongoDB refuses the command %s with error %d", command[0].Key, mongodb.Code(err))}
	}
	return reply, err
}

func isUnusable(err error) bool {
	_, is := errors.AsType[*UnusableError](err)
	return is
}
