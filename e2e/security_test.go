//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

// securedKafka is the one broker of all these tests.
type securedKafka struct {
	*stack.SecureKafka
	client stack.Identity // the superuser's
}

func TestSecuredKafkaIsReachedWithEachMechanism(t *testing.T) {
	t.Parallel()
	started, err := stack.StartSecureKafka(t.Context())
	harness.Must(t, err)
	t.Cleanup(started.Close)
	client, err := started.Authority.Issue(stack.Superuser)
	harness.Must(t, err)
	k := securedKafka{started, client}
	k.testLogins(t)
	k.testNamedCauses(t)
	k.testACLs(t)
	k.testDoctor(t)
	k.run(t, "sessions expire at least once", func(s *harness.Scenario) { k.sessionsExpire(s, "at-least-once") })
	k.run(t, "sessions expire exactly once", func(s *harness.Scenario) { k.sessionsExpire(s, "exactly-once") })
	k.run(t, "one topic of a transaction is denied", k.oneTopicIsDenied)
	k.run(t, "apply only reads", k.applyOnlyReads)
	k.run(t, "the token comes from a file", k.tokenComesFromAFile)
	k.run(t, "the password is rotated", k.passwordIsRotated)
	k.run(t, "certificates are rotated", k.certificatesAreRotated)
}

func (k securedKafka) run(t *testing.T, name string, test func(*harness.Scenario)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(harness.New(t, harness.OnKafka(k.Brokers())))
	})
}

// plain, tls and login return the settings for a listener, followed by more.
func (k securedKafka) plain(listener string, more ...string) []string {
	return append([]string{"KAFKA_BROKERS=" + k.Listener(listener)[0]}, more...)
}

func (k securedKafka) tls(listener string, more ...string) []string {
	return append(k.plain(listener, "KAFKA_TLS=true", "KAFKA_TLS_CA="+k.Authority.File), more...)
}

func (k securedKafka) login(mechanism string, more ...string) []string {
	return append(k.tls(stack.LoginListener, "KAFKA_SASL="+mechanism, "KAFKA_USERNAME="+stack.Superuser, "KAFKA_PASSWORD="+stack.Password), more...)
}

func (k securedKafka) oauth(more ...string) []string {
	return append(k.login("oauthbearer", "KAFKA_OAUTH_TOKEN_URL="+k.Tokens.TokenURL(), "KAFKA_OAUTH_AUDIENCE="+stack.TokenAudience), more...)
}

func (k securedKafka) expiring(user string, more ...string) []string {
	return append(k.plain(stack.ExpiringListener, "KAFKA_SASL=scram-sha-256", "KAFKA_USERNAME="+user), more...)
}

// needsMechanism ends a test of a login that the broker under test is too old for.
func needsMechanism(t testing.TB, settings []string) {
	if slices.Contains(settings, "KAFKA_SASL=oauthbearer") {
		needsSignedTokens(t)
	}
}

func needsSignedTokens(t testing.TB) {
	if !stack.ChecksSignedTokens() {
		t.Skipf("Kafka %s has no validator for signed tokens", stack.KafkaVersion())
	}
}

func (k securedKafka) testLogins(t *testing.T) {
	for name, settings := range map[string][]string{
		"TLS":           k.tls(stack.TLSListener),
		"mutual TLS":    k.tls(stack.MutualListener, "KAFKA_TLS_CERT="+k.client.CertFile, "KAFKA_TLS_KEY="+k.client.KeyFile),
		"PLAIN":         k.login("PLAIN"),
		"SCRAM-SHA-256": k.login("SCRAM-SHA-256"),
		"SCRAM-SHA-512": k.login("SCRAM-SHA-512"),
		"OAUTHBEARER":   k.oauth("KAFKA_OAUTH_SCOPES=kafka", "KAFKA_OAUTH_EXTENSIONS=logicalCluster=one,pool=two"),
	} {
		k.run(t, name, func(s *harness.Scenario) {
			needsMechanism(s.T, settings)
			orders, bridge := s.Writer("orders"), s.Run(settings...)
			orders.Mix(50)
			s.Check(orders, harness.Once)
			bridge.Stop()
		})
	}
}

func (k securedKafka) testNamedCauses(t *testing.T) {
	const wrong = "hunter2"
	for name, fault := range map[string]struct {
		settings []string
		says     string
	}{
		"wrong PLAIN password":  {k.login("plain", "KAFKA_PASSWORD="+wrong), "the login was refused; check TAILRACE_KAFKA_USERNAME"},
		"wrong SCRAM password":  {k.login("scram-sha-512", "KAFKA_PASSWORD="+wrong), "the login was refused; check TAILRACE_KAFKA_USERNAME"},
		"wrong client secret":   {k.oauth("KAFKA_PASSWORD=" + wrong), "401 Unauthorized invalid_client"},
		"wrong audience":        {k.oauth("KAFKA_OAUTH_AUDIENCE=other"), "the login was refused; check that the token's issuer, audience"},
		"wrong mechanism":       {k.expiring("user", "KAFKA_SASL=plain", "KAFKA_PASSWORD="+wrong), "does not offer plain"},
		"login left out":        {k.tls(stack.LoginListener), "wants a login"},
		"login not wanted":      {k.login("plain", k.plain(stack.TLSListener)...), "takes no login"},
		"TLS left out":          {k.plain(stack.TLSListener), "expects TLS"},
		"TLS not wanted":        {k.tls(stack.ExpiringListener), "if this listener is plaintext"},
		"authority left out":    {k.tls(stack.TLSListener, "KAFKA_TLS_CA"), "certificate is not trusted"},
		"no client certificate": {k.tls(stack.MutualListener), "may want a client certificate"},
	} {
		k.run(t, name, func(s *harness.Scenario) {
			needsMechanism(s.T, fault.settings)
			bridge := s.Start(fault.settings...)
			page := bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, fault.says)
			bridge.AwaitLog(fault.says)
			bridge.Stop()
			if shown := page + bridge.Log(); strings.Contains(shown, wrong) || strings.Contains(shown, stack.Password) {
				s.T.Error("the password is shown")
			}
		})
	}
}

// A securityACL is a row of the manual's table.
type securityACL struct{ resource, name, pattern, operation string }

func securityManualACLs(t testing.TB) (rows []securityACL) {
	manual, err := os.ReadFile("../docs/kafka.md")
	harness.Must(t, err)
	for _, row := range regexp.MustCompile("(?m)^\\| (\\S+) \\| `(\\S+)` \\| (literal|prefixed) \\| (\\w+) \\|").FindAllStringSubmatch(string(manual), -1) {
		rows = append(rows, securityACL{row[1], row[2], row[3], row[4]})
	}
	return rows
}

func (a securityACL) nameIn(s *harness.Scenario) string {
	return strings.NewReplacer("tailrace.checkpoints", s.CheckpointTopic, "NAME", s.Name, "DB", s.DB.Name()).Replace(a.name)
}

func (a securityACL) grant(s *harness.Scenario) {
	pattern, patternErr := kmsg.ParseACLResourcePatternType(a.pattern)
	operation, operationErr := kmsg.ParseACLOperation(a.operation)
	harness.Must(s.T, errors.Join(patternErr, operationErr))
	acl := kadm.NewACLs().Allow("User:" + s.Name).AllowHosts().ResourcePatternType(pattern).Operations(operation)
	map[string]func(...string) *kadm.ACLBuilder{"topic": acl.Topics, "group": acl.Groups, "transactional-id": acl.TransactionalIDs}[a.resource](a.nameIn(s))
	created, err := s.Admin.CreateACLs(s.T.Context(), acl)
	harness.Must(s.T, err)
	harness.Must(s.T, created[0].Err)
	harness.Eventually(s.T, "the broker knows the ACL", func() error {
		described, err := s.Admin.DescribeACLs(s.T.Context(), acl)
		if err == nil && len(described[0].Described) == 0 {
			return errors.New("it is not listed")
		}
		return err
	})
}

// securitySetPassword creates or changes the user that has the scenario's name.
func securitySetPassword(s *harness.Scenario, password string) {
	user := kadm.UpsertSCRAM{User: s.Name, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password}
	altered, err := s.Admin.AlterUserSCRAMs(s.T.Context(), nil, []kadm.UpsertSCRAM{user})
	harness.Must(s.T, errors.Join(err, altered.Error()))
}

func securityAdmit(s *harness.Scenario, acls []securityACL) {
	securitySetPassword(s, stack.Password)
	for _, acl := range acls {
		acl.grant(s)
	}
}

func (k securedKafka) testACLs(t *testing.T) {
	acls := securityManualACLs(t)
	start := func(s *harness.Scenario, acls []securityACL) (*harness.Writer, *harness.Bridge) {
		securityAdmit(s, acls)
		orders := s.Writer("orders")
		orders.Insert(5)
		return orders, s.Start(k.login("scram-sha-256", "KAFKA_USERNAME="+s.Name, "FORMAT=document")...)
	}
	// The tombstones for a dropped collection are found by reading its topic.
	drop := func(s *harness.Scenario, orders *harness.Writer) {
		s.CheckFolded(orders.Topic, orders.Collection, harness.Once)
		harness.Must(s.T, orders.Collection.Drop(s.T.Context()))
	}
	k.run(t, "the manual's ACLs are enough", func(s *harness.Scenario) {
		orders, bridge := start(s, acls)
		drop(s, orders)
		s.CheckFolded(orders.Topic, orders.Collection, harness.Once)
		s.Reader(s.Name + ".audit").Await(1)
		bridge.AwaitReady()
		bridge.Stop()
		if strings.Contains(bridge.Log(), "ACL") {
			s.T.Error("an ACL was missed")
		}
	})
	for i, missing := range acls {
		k.run(t, fmt.Sprint("without ", missing.operation, " on ", strings.TrimSuffix(missing.name, "/")), func(s *harness.Scenario) {
			orders, bridge := start(s, slices.Delete(slices.Clone(acls), i, i+1))
			if missing.name == "DB." && missing.operation == "Read" {
				drop(s, orders)
			}
			bridge.AwaitLog("ACL "+missing.operation, missing.nameIn(s))
		})
	}
}

func (k securedKafka) oneTopicIsDenied(s *harness.Scenario) {
	acls := securityManualACLs(s.T)
	acls[slices.Index(acls, securityACL{"topic", "DB.", "prefixed", "Write"})].name = "DB.orders"
	securityAdmit(s, acls)
	s.Watch("orders", "users")
	orders, users := s.Writer("orders"), s.Writer("users")
	settings := k.login("scram-sha-256", "KAFKA_USERNAME="+s.Name, "SCOPE=database", "DELIVERY=exactly-once")
	s.Run(settings...).Stop()
	orders.Mix(20) // a backlog, so that both share a request
	users.Mix(20)
	bridge := s.Start(settings...)
	bridge.AwaitLog("ACL Write", users.Topic)
	orders.Mix(20)
	s.Check(orders, harness.Once)

	s.Crash(bridge) // so that the handover fences both topics
	s.Start(append(settings, "SCOPE=collection")...)
	deliveryCheckOnce(s, orders)
}

func (k securedKafka) applyOnlyReads(s *harness.Scenario) {
	securityAdmit(s, []securityACL{
		{"group", "tailrace.NAME:apply", "literal", "Read"}, {"topic", "NAME.audit", "literal", "Read"}, {"topic", "DB.", "prefixed", "Read"},
	})
	s.Writer("orders").Mix(50)
	s.Run("ENCODING=bson")
	m := scene{s, s.T.(*testing.T)}.mirrorOn(s.MongoURI)
	m.equal(m.apply(k.login("scram-sha-256", "KAFKA_USERNAME="+s.Name)...), "orders")
}

// securityWriteAcrossSessions keeps writing for longer than three sessions last.
func securityWriteAcrossSessions(s *harness.Scenario, orders *harness.Writer) {
	reader := s.Reader(orders.Topic)
	for began := time.Now(); time.Since(began) < 4*time.Second; {
		orders.Mix(20)
		reader.Await(len(orders.Writes()))
	}
	s.Check(orders, harness.Once)
}

func (k securedKafka) sessionsExpire(s *harness.Scenario, delivery string) {
	orders := s.Writer("orders")
	bridge := s.Run(k.expiring(stack.Superuser, "KAFKA_PASSWORD="+stack.Password, "DELIVERY="+delivery)...)
	logged, retries := bridge.Log(), bridge.Metric("tailrace_retries_total")
	securityWriteAcrossSessions(s, orders)
	if since := strings.TrimPrefix(bridge.Log(), logged); since != "" || bridge.Metric("tailrace_retries_total") != retries {
		s.T.Errorf("a worker started again or reported a failure:\n%s", since)
	}
}

func (k securedKafka) passwordIsRotated(s *harness.Scenario) {
	securityAdmit(s, securityManualACLs(s.T))
	file := filepath.Join(s.T.TempDir(), "password")
	harness.Must(s.T, os.WriteFile(file, []byte(stack.Password+"\n"), 0o600))
	orders, bridge := s.Writer("orders"), s.Run(k.expiring(s.Name, "KAFKA_PASSWORD_FILE="+file)...)
	orders.Mix(50)
	securitySetPassword(s, "rotated")
	bridge.AwaitLog("the login was refused")
	orders.Mix(50)
	harness.Must(s.T, os.WriteFile(file, []byte("rotated\n"), 0o600))
	s.Check(orders, harness.Once)
	bridge.AwaitReady()
}

func (k securedKafka) certificatesAreRotated(s *harness.Scenario) {
	stranger, err := stack.NewAuthority(s.T.TempDir())
	harness.Must(s.T, err)
	untrusted, err := stranger.Issue(s.Name)
	harness.Must(s.T, err)
	replace := func(file, with string) {
		contents, err := os.ReadFile(with)
		harness.Must(s.T, errors.Join(err, os.WriteFile(file, contents, 0o600)))
	}
	bridge := s.Start(k.tls(stack.MutualListener, "KAFKA_TLS_CA="+stranger.File, "KAFKA_TLS_CERT="+untrusted.BothFile, "KAFKA_TLS_KEY="+untrusted.BothFile)...)
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "certificate is not trusted")
	replace(stranger.File, k.Authority.File)
	bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "a client certificate that it trusts")
	replace(untrusted.BothFile, k.client.BothFile)
	bridge.AwaitReady()
}
