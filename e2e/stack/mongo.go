package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"
)

// MongoOptions describes a deployment. The zero value is a replica set of one.
// Test commands, such as configureFailPoint, are always enabled.
type MongoOptions struct {
	Members         int           // of the replica set; the first starts as primary
	Shards          int           // makes a sharded cluster, of one-member sets, behind one mongos
	Standalone      bool          // no replication, and so no change streams
	TinyOplog       bool          // 1 MB, truncated every second
	Auth            bool          // SCRAM, with a root user in the URI
	TLS             bool          // required, with a private authority in the URI
	ElectionTimeout time.Duration // 4 s unless set
	CacheGB         float64       // 0.25 unless set, which is the least that mongod takes
	Args            []string      // for every mongod
}

// Mongo is a running deployment.
type Mongo struct {
	URI     string
	Members []*MongoServer // the replica set's members, or each shard's only member
	Router  *MongoServer   // the mongos of a sharded cluster
	Config  *MongoServer   // its config server
	Dir     string         // deleted by Close

	options MongoOptions
	servers []*MongoServer
	user    *url.Userinfo // set once the root user exists
	query   url.Values    // what every URI needs
	shared  []string      // what every server's command line needs
}

// MongoServer is one mongod or mongos.
type MongoServer struct {
	*Process
	Address string
	Set     string // the replica set's name, which is also the shard's

	deployment *Mongo
}

// StartMongo starts a deployment and waits until it accepts writes.
func StartMongo(ctx context.Context, options MongoOptions) (*Mongo, error) {
	dir, err := TempDir()
	if err != nil {
		return nil, err
	}
	m := &Mongo{Dir: dir, options: options, query: url.Values{}}
	if err := m.boot(ctx); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Mongo) boot(ctx context.Context) error {
	if err := m.secure(); err != nil {
		return err
	}
	mongod, err := mongoProgram(ctx, "mongod")
	if err != nil {
		return err
	}
	if m.options.Shards > 0 {
		return m.bootSharded(ctx, mongod)
	}
	set := "rs"
	if m.options.Standalone {
		set = ""
	}
	for range max(1, m.options.Members) {
		m.Members = append(m.Members, m.addMongod(mongod, set))
	}
	if err := m.startSet(ctx, m.Members...); err != nil {
		return err
	}
	if err := m.createRoot(ctx, m.Members[0]); err != nil {
		return err
	}
	m.URI = m.uri(url.Values{"replicaSet": {set}}, m.Members...)
	if m.options.Standalone {
		m.URI = m.uri(nil, m.Members...)
	}
	return nil
}

func (m *Mongo) bootSharded(ctx context.Context, mongod string) error {
	// A merged stream moves only as fast as its quietest shard's clock.
	const noops = "--setParameter=periodicNoopIntervalSecs=1"
	mongos, err := mongoProgram(ctx, "mongos")
	if err != nil {
		return err
	}
	m.Config = m.addMongod(mongod, "config", "--configsvr", noops, "--setParameter=writePeriodicNoops=true")
	for i := range m.options.Shards {
		m.Members = append(m.Members, m.addMongod(mongod, fmt.Sprint("shard", i), "--shardsvr", noops))
	}
	sets, setsCtx := errgroup.WithContext(ctx)
	for _, server := range m.servers {
		sets.Go(func() error { return m.startSet(setsCtx, server) })
	}
	if err := sets.Wait(); err != nil {
		return err
	}
	m.Router = m.addServer(mongos, "--configdb=config/"+m.Config.Address, "--setParameter=mongosShutdownTimeoutMillisForSignaledShutdown=0")
	if err := m.Router.Start(ctx); err != nil {
		return err
	}
	if err := m.createRoot(ctx, m.Router); err != nil {
		return err
	}
	for _, shard := range m.Members {
		if _, err := m.Router.Admin(ctx, bson.D{{Key: "addShard", Value: shard.Set + "/" + shard.Address}}); err != nil {
			return err
		}
	}
	m.URI = m.uri(nil, m.Router)
	return nil
}

func (m *Mongo) secure() error {
	if m.options.Auth {
		keyFile := filepath.Join(m.Dir, "key")
		m.shared = append(m.shared, "--keyFile="+keyFile)
		if err := writeFile(keyFile, rand.Text()); err != nil {
			return err
		}
	}
	if !m.options.TLS {
		return nil
	}
	authority, err := NewAuthority(m.Dir)
	if err != nil {
		return err
	}
	server, err := authority.Issue("mongodb")
	m.query = url.Values{"tls": {"true"}, "tlsCAFile": {authority.File}}
	m.shared = append(m.shared, "--tlsMode=requireTLS", "--tlsCertificateKeyFile="+server.BothFile,
		"--tlsCAFile="+authority.File, "--tlsAllowConnectionsWithoutCertificates")
	return err
}

func (m *Mongo) addMongod(program, set string, args ...string) *MongoServer {
	args = append(args, fmt.Sprint("--wiredTigerCacheSizeGB=", cmp.Or(m.options.CacheGB, 0.25)),
		"--setParameter=shutdownTimeoutMillisForSignaledShutdown=100")
	if set != "" {
		args = append(args, "--replSet="+set)
	}
	if m.options.TinyOplog {
		args = append(args, "--oplogSize=1", "--syncdelay=1")
	}
	server := m.addServer(program, append(args, m.options.Args...)...)
	server.Set = set
	server.Command = append(server.Command, "--dbpath="+filepath.Dir(server.LogFile))
	return server
}

func (m *Mongo) addServer(program string, args ...string) *MongoServer {
	port := FreePort()
	server := &MongoServer{Address: loopback(port), deployment: m}
	name := fmt.Sprint(filepath.Base(program), "-", port)
	_ = os.Mkdir(filepath.Join(m.Dir, name), 0o700) // a failure shows when the log is opened
	server.Process = &Process{
		Command: slices.Concat([]string{
			program, "--bind_ip=127.0.0.1", "--port=" + strconv.Itoa(port), "--nounixsocket",
			"--setParameter=enableTestCommands=1", "--setParameter=diagnosticDataCollectionEnabled=false",
		}, m.shared, args),
		LogFile: filepath.Join(m.Dir, name, name+".log"),
		Ready:   server.hello(""),
	}
	m.servers = append(m.servers, server)
	return server
}

func (m *Mongo) startSet(ctx context.Context, members ...*MongoServer) error {
	starts, startCtx := errgroup.WithContext(ctx)
	for _, member := range members {
		starts.Go(func() error { return member.Start(startCtx) })
	}
	first := members[0]
	if err := starts.Wait(); err != nil || first.Set == "" {
		return err
	}
	if _, err := first.Admin(ctx, bson.D{{Key: "replSetInitiate", Value: m.setConfig(members)}}); err != nil {
		return err
	}
	for _, member := range members[1:] {
		if err := member.Await(ctx, member.hello("secondary")); err != nil {
			return err
		}
	}
	return first.StepUp(ctx)
}

func (m *Mongo) setConfig(members []*MongoServer) bson.M {
	var hosts bson.A
	for i, member := range members {
		hosts = append(hosts, bson.M{"_id": i, "host": member.Address})
	}
	return bson.M{"_id": members[0].Set, "configsvr": members[0] == m.Config, "members": hosts, "settings": bson.M{
		"electionTimeoutMillis":   cmp.Or(m.options.ElectionTimeout, 4*time.Second).Milliseconds(),
		"heartbeatIntervalMillis": 500,
	}}
}

// createRoot uses the exception by which a loopback client may create the first user.
func (m *Mongo) createRoot(ctx context.Context, server *MongoServer) error {
	if !m.options.Auth {
		return nil
	}
	password := rand.Text()
	_, err := server.Admin(ctx, bson.D{
		{Key: "createUser", Value: "root"}, {Key: "pwd", Value: password}, {Key: "roles", Value: bson.A{"root"}},
		{Key: "writeConcern", Value: bson.M{"w": max(1, m.options.Members)}},
	})
	m.user = url.UserPassword("root", password)
	return err
}

func (m *Mongo) uri(query url.Values, servers ...*MongoServer) string {
	var hosts []string
	for _, server := range servers {
		hosts = append(hosts, server.Address)
	}
	all := maps.Clone(m.query)
	maps.Copy(all, query)
	return (&url.URL{Scheme: "mongodb", User: m.user, Host: strings.Join(hosts, ","), Path: "/", RawQuery: all.Encode()}).String()
}

// URIAs is URI for another user of the admin database.
func (m *Mongo) URIAs(user, password string) string {
	return strings.Replace(m.URI, m.user.String(), url.UserPassword(user, password).String(), 1)
}

// Primary waits for a member that accepts writes.
func (m *Mongo) Primary(ctx context.Context) (*MongoServer, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for ctx.Err() == nil {
		for _, member := range m.Members {
			// A paused member never answers.
			attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
			found := member.Running() && member.hello("isWritablePrimary")(attempt) == nil
			cancel()
			if found {
				return member, nil
			}
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil, fmt.Errorf("wait for a primary: %w", ctx.Err())
}

// Close kills the servers and deletes their data. A nil deployment needs nothing.
func (m *Mongo) Close() {
	if m == nil {
		return
	}
	for _, server := range m.servers {
		server.Kill()
	}
	_ = os.RemoveAll(m.Dir)
}

// URI connects to this server alone.
func (s *MongoServer) URI() string {
	return s.deployment.uri(url.Values{"directConnection": {"true"}}, s)
}

// Admin runs a command in this server's admin database.
func (s *MongoServer) Admin(ctx context.Context, command bson.D) (bson.Raw, error) {
	client, err := mongo.Connect(options.Client().ApplyURI(s.URI()).SetServerMonitoringMode(options.ServerMonitoringModePoll))
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	reply, err := client.Database("admin").RunCommand(ctx, command).Raw()
	if err != nil {
		return nil, fmt.Errorf("%s on %s: %w", command[0].Key, s.Address, err)
	}
	return reply, nil
}

// StepUp holds elections until this member is the primary.
func (s *MongoServer) StepUp(ctx context.Context) error {
	return s.Await(ctx, func(ctx context.Context) error {
		err := s.hello("isWritablePrimary")(ctx)
		if err != nil && len(s.deployment.Members) > 1 && s.deployment.options.Shards == 0 {
			_, refusal := s.Admin(ctx, bson.D{{Key: "replSetStepUp", Value: 1}})
			return errors.Join(err, refusal)
		}
		return err
	})
}

// hello returns a check that the server answers and, if one is named, has a role.
func (s *MongoServer) hello(role string) func(context.Context) error {
	return func(ctx context.Context) error {
		// The driver would wait half a second after a refused connection, and hide an exit.
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Address)
		if err != nil {
			return err
		}
		_ = conn.Close()
		reply, err := s.Admin(ctx, bson.D{{Key: "hello", Value: 1}})
		if has, _ := reply.Lookup(role).BooleanOK(); err == nil && role != "" && !has {
			return fmt.Errorf("%s does not report %s", s.Address, role)
		}
		return err
	}
}
