package migrate

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// inherit gives the connector what it gets from its worker, whose properties may be unknown.
func (t *translation) inherit(worker Options) {
	for _, part := range []string{"key", "value", "header"} {
		option := part + ".converter"
		if t.left[option] != "" {
			continue
		}
		for _, own := range t.leftOf(option+".", "*") {
			t.ignore(own, "it counts only beside "+option+"; without that, the worker's converter keeps the worker's options")
		}
		t.inheritAll(worker, option)
		if t.left[option] == "" && part != "header" {
			t.guessed = append(t.guessed, part)
		}
	}
	for name := range strings.FieldsSeq(producerOptions) {
		t.assume("producer.override."+name, cmp.Or(worker["producer."+name], workersOwn(worker, name)))
	}
	if strings.EqualFold(worker["exactly.once.source.support"], "enabled") { // whatever the connector asks for
		t.take("exactly.once.support")
		t.assume("exactly.once.support", "required")
	}
	if strings.EqualFold(worker["topic.creation.enable"], "false") {
		for _, option := range t.leftOf("topic.creation.", "*") {
			t.ignore(option, "the worker's topic.creation.enable is false")
		}
	}
	t.OffsetsTopic = t.reveal(cmp.Or(t.take("offsets.storage.topic"), worker["offset.storage.topic"]))
}

// inheritAll copies an option of the worker, and those below it.
func (t *translation) inheritAll(worker Options, option string) {
	for _, name := range slices.Sorted(maps.Keys(worker)) {
		if name == option || strings.HasPrefix(name, option+".") {
			t.assume(name, worker[name])
		}
	}
}

// The options of a producer that decide a setting. The worker's own client has those of the login too.
const (
	loginOptions = "bootstrap.servers security.protocol sasl.mechanism sasl.jaas.config sasl.oauthbearer.token.endpoint.url " +
		"ssl.truststore.type ssl.truststore.location ssl.keystore.location"
	producerOptions = loginOptions + " compression.type partitioner.class partitioner.ignore.keys"
)

func workersOwn(worker Options, name string) string {
	if slices.Contains(strings.Fields(loginOptions), name) {
		return worker[name]
	}
	return ""
}

var saslMechanisms = map[string]string{"PLAIN": "plain", "SCRAM-SHA-256": "scram-sha-256", "SCRAM-SHA-512": "scram-sha-512",
	"OAUTHBEARER": "oauthbearer", "AWS_MSK_IAM": "aws-msk-iam"}

// kafka translates the producer's address, login and codec.
func (t *translation) kafka() {
	const prefix = "producer.override."
	t.set(prefix+"compression.type", "COMPRESSION", cmp.Or(t.takeKnown(prefix+"compression.type"), "none"))
	t.set(prefix+"bootstrap.servers", "KAFKA_BROKERS", t.take(prefix+"bootstrap.servers"))
	protocol := t.choose(prefix+"security.protocol", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	if strings.HasSuffix(protocol, "SSL") {
		t.set(prefix+"security.protocol", "KAFKA_TLS", "true")
		if strings.EqualFold(t.left[prefix+"ssl.truststore.type"], "PEM") {
			t.take(prefix + "ssl.truststore.type")
			t.set(prefix+"ssl.truststore.location", "KAFKA_TLS_CA", t.take(prefix+"ssl.truststore.location"))
		}
	}
	if strings.HasPrefix(protocol, "SASL") {
		t.kafkaLogin(prefix)
	}
}

func (t *translation) kafkaLogin(prefix string) {
	mechanism := saslMechanisms[strings.ToUpper(t.left[prefix+"sasl.mechanism"])]
	if mechanism == "" {
		t.check(prefix+"security.protocol", "Tailrace logs in with PLAIN, SCRAM, OAUTHBEARER or AWS_MSK_IAM: set TAILRACE_KAFKA_SASL")
		return
	}
	t.take(prefix + "sasl.mechanism")
	t.set(prefix+"sasl.mechanism", "KAFKA_SASL", mechanism)
	t.set(prefix+"sasl.oauthbearer.token.endpoint.url", "KAFKA_OAUTH_TOKEN_URL", t.take(prefix+"sasl.oauthbearer.token.endpoint.url"))
	option := prefix + "sasl.jaas.config"
	login := jaasOptions(t.take(option))
	username, password := cmp.Or(login["username"], login["clientId"]), cmp.Or(login["password"], login["clientSecret"])
	t.set(option, "KAFKA_USERNAME", username)
	t.set(option, "KAFKA_PASSWORD", password)
	t.set(option, "KAFKA_OAUTH_SCOPES", strings.Join(strings.Fields(login["scope"]), ","))
	if password == "" && mechanism != "aws-msk-iam" {
		t.check(option, "it shows no login: set TAILRACE_KAFKA_USERNAME and TAILRACE_KAFKA_PASSWORD")
	}
}

var (
	jaasOption = regexp.MustCompile(`(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;]+))`)
	jaasEscape = regexp.MustCompile(`\\(.)`)
)

func jaasOptions(text string) map[string]string {
	options := map[string]string{}
	for _, parts := range jaasOption.FindAllStringSubmatch(text, -1) {
		options[parts[1]] = jaasEscape.ReplaceAllString(parts[2]+parts[3], "$1") + parts[4]
	}
	return options
}
