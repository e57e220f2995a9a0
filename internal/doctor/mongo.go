package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"golang.org/x/sync/errgroup"

	"tailrace/connector"
	"tailrace/connector/plan"
	"tailrace/internal/change"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// manyCursors halve what one cursor delivers, because each scans the whole oplog.
const manyCursors = 10

// inventory is what the settings come to on this MongoDB.
type inventory struct {
	unusable error // why the cluster cannot be watched at all
	refusal  error // why the bridge would not start
	unlisted error // why there is no catalog
	plan     *plan.Plan
	catalog  map[change.Namespace]source.Info
	// names has the watched collections that exist, and those named that do not, in order.
	names []change.Namespace
}

// takeInventory falls back on what the settings alone say, so that Kafka can be checked without MongoDB.
func (e *checker) takeInventory(ctx context.Context) (s inventory) {
	s.unusable = e.mongo.Inspect(ctx)
	if s.unusable == nil {
		s.plan, s.refusal = connector.Preflight(ctx, e.settings, connector.SourceOf(e.mongo))
		s.catalog, s.unlisted = e.mongo.Catalog(ctx, e.settings.Selector())
	}
	if s.plan == nil {
		s.plan = plan.New(e.settings, nil)
	}
	s.names = slices.AppendSeq(s.plan.Names(), maps.Keys(s.catalog))
	s.names = slices.DeleteFunc(s.names, func(name change.Namespace) bool { return !s.catalog[name].Watchable() })
	slices.SortFunc(s.names, change.Namespace.Compare)
	s.names = slices.Compact(s.names)
	return s
}

// where returns the watched collections that pass a test.
func (s inventory) where(test func(change.Namespace, source.Info) bool) (names []string) {
	for _, name := range s.names {
		if test(name, s.catalog[name]) {
			names = append(names, name.String())
		}
	}
	return names
}

func (e *checker) withInventory(run func(context.Context, inventory) findings) func(context.Context) findings {
	return func(ctx context.Context) findings {
		if e.inventory().unusable != nil {
			return unchecked(errNoMongo)
		}
		return run(ctx, e.inventory())
	}
}

func ask[Reply, Argument any](ctx context.Context, e *checker, database, command string, argument Argument) (reply Reply, err error) {
	anyMember := options.RunCmd().SetReadPreference(readpref.PrimaryPreferred())
	err = e.mongo.Driver().Database(database).RunCommand(ctx, bson.D{{Key: command, Value: argument}}, anyMember).Decode(&reply)
	return reply, explained(ctx, err)
}

func (e *checker) checkMongo(ctx context.Context) findings {
	if err := e.inventory().unusable; err != nil && !setting.IsError(err) {
		remedy := "check that the hosts in TAILRACE_MONGO_URI, and those that the replica set names, can be reached from here, and its replicaSet and tls options"
		if strings.Contains(err.Error(), "auth error") {
			remedy = "check the user, the password and authSource in TAILRACE_MONGO_URI"
		}
		return found(Fault, err.Error(), remedy)
	}
	build, err := ask[struct{ Version string }](ctx, e, "admin", "buildInfo", 1)
	if err != nil { // it can need a login, and the greeting has shown the version to be new enough
		return ok("connected")
	}
	return ok("MongoDB " + build.Version)
}

func (e *checker) checkTopology(ctx context.Context) findings {
	switch err := e.inventory().unusable; {
	case setting.IsError(err):
		return found(Fault, err.Error(), "")
	case err != nil:
		return unchecked(errNoMongo)
	case e.mongo.Server.Sharded:
		return ok("a sharded cluster, through mongos")
	}
	hello, err := ask[struct {
		Set       string `bson:"setName"`
		Hosts     []string
		Primary   string
		LastWrite struct {
			Any      time.Time `bson:"lastWriteDate"`
			Majority time.Time `bson:"majorityWriteDate"`
		} `bson:"lastWrite"`
	}](ctx, e, "admin", "hello", 1)
	const remedy = "bring a majority of the members that hold data back; rs.status() shows which are missing"
	switch behind := hello.LastWrite.Any.Sub(hello.LastWrite.Majority); {
	case err != nil:
		return unchecked(err)
	case hello.Primary == "":
		return found(Fault, fmt.Sprintf("the replica set %s has no primary", hello.Set), remedy)
	case behind > time.Minute:
		return found(Fault, fmt.Sprintf("a majority of %s is %s behind its primary, and events wait for a majority", hello.Set, behind), remedy)
	}
	return ok(fmt.Sprintf("the replica set %s, of %s", hello.Set, plural(len(hello.Hosts), "member")))
}

func (e *checker) checkCollections(_ context.Context, s inventory) (all findings) {
	switch {
	case setting.IsError(s.refusal):
		return found(Fault, s.refusal.Error(), "")
	case s.unlisted != nil:
		return unchecked(s.unlisted)
	case s.refusal != nil:
		return unchecked(s.refusal)
	}
	existing := slices.Collect(maps.Keys(s.catalog))
	var unmatched []string
	for _, pattern := range e.settings.Watch {
		if !e.settings.Exclude.Covers(pattern) && !slices.ContainsFunc(existing, pattern.Match) {
			unmatched = append(unmatched, pattern.String())
		}
	}
	all.about(unmatched, Warning, "no collection that this user can see matches %s", always("check the spelling in TAILRACE_WATCH; a collection that is created later is picked up"))
	all.about(e.idleRules(existing), Warning, "no collection that this user can see matches %s", always("check the rule's spelling: its settings, masks included, apply to nothing yet"))
	return all.or(plural(len(s.names), "collection") + " to watch")
}

// idleRules returns the rules' patterns that match none of some collections.
func (e *checker) idleRules(existing []change.Namespace) (idle []string) {
	for _, unused := range e.settings.IdlePatterns(existing) {
		idle = append(idle, fmt.Sprintf("%s of %s%s", unused.Pattern, setting.Prefix, unused.Variable))
	}
	slices.Sort(idle)
	return slices.Compact(idle)
}

func (e *checker) checkPrivileges(ctx context.Context, s inventory) findings {
	allowed := make([]bool, len(s.plan.Units))
	var probes errgroup.Group
	probes.SetLimit(8)
	for i, unit := range s.plan.Units {
		probes.Go(func() (err error) {
			allowed[i], err = e.mongo.MayWatch(ctx, unit.Scope)
			return err
		})
	}
	if err := probes.Wait(); setting.IsError(err) {
		return found(Fault, err.Error(), "")
	} else if err != nil {
		return unchecked(err)
	}
	var refused, privileges []string
	for i, unit := range s.plan.Units {
		if !allowed[i] {
			refused = append(refused, unit.Name)
			privileges = append(privileges, privilege(unit.Scope, "find", "changeStream"))
		}
	}
	if len(refused) == 0 {
		return e.checkPrepared(ctx).or("the user may read and watch them")
	}
	return found(Fault, "the user may not watch "+some(refused), e.grant(ctx, "tailrace-"+e.settings.Name, privileges...))
}

func privilege(on change.Namespace, actions ...string) string {
	return fmt.Sprintf(`{resource: {db: %q, collection: %q}, actions: ["%s"]}`, on.Database, on.Collection, strings.Join(actions, `", "`))
}

// grant returns the shell commands that give this user privileges, through a new role.
func (e *checker) grant(ctx context.Context, role string, privileges ...string) string {
	status, _ := ask[struct {
		AuthInfo struct {
			Users []struct{ User, DB string } `bson:"authenticatedUsers"`
		} `bson:"authInfo"`
	}](ctx, e, "admin", "connectionStatus", 1)
	if len(status.AuthInfo.Users) == 0 {
		return "put a user and a password in TAILRACE_MONGO_URI"
	}
	user := status.AuthInfo.Users[0]
	return fmt.Sprintf(`db.getSiblingDB("admin").createRole({role: %q, roles: [], privileges: [%s]}); db.getSiblingDB(%q).grantRolesToUser(%q, [{role: %[1]q, db: "admin"}])`+
		" // on Atlas, add a custom role with these privileges under Database Access",
		role, strings.Join(privileges, ", "), user.DB, user.User)
}

func checkCursors(_ context.Context, s inventory) findings {
	cursors := plural(len(s.plan.Units), "change stream")
	if len(s.plan.Units) < manyCursors {
		return ok(cursors)
	}
	return found(Warning, cursors+", each of which makes the server scan the whole oplog",
		"share them with TAILRACE_SCOPE=database or cluster, which needs find and changeStream on that scope")
}
