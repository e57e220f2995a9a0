package migrate

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"tailrace/internal/format"
	"tailrace/internal/registry"
	"tailrace/internal/setting"
)

// registryTable has the options of Confluent's converters that need no code.
var registryTable = table{
	fixed: []fixed{
		{"use.schema.id", "-1", whyOwnSchema},
		{"use.schema.guid use.latest.with.metadata schema.format", "", whyOwnSchema},
		{"key.schema.id.serializer value.schema.id.serializer", "io.confluent.kafka.serializers.schema.id.PrefixSchemaIdSerializer", "a schema's id always leads the key or the value"},
		{"context.name.strategy", "io.confluent.kafka.serializers.context.NullContextNameStrategy", whyJava},
		{"rule.executors* rule.actions*", "", "the registry's rules, such as the encryption of fields, are not run"},
		{"skip.known.types", "true", "Protobuf's own types are never registered"},
		{"json.indent.output json.default.property.inclusion", "false", "JSON is written as the converter does by default"},
	},
	checked: []remarked{
		{"schema.registry.ssl.keystore.location", "give the client's certificate and key as PEM files in TAILRACE_SCHEMA_REGISTRY_TLS_CERT and _KEY"},
		{"schema.registry.ssl.truststore.location", "give its authorities as a PEM file in TAILRACE_SCHEMA_REGISTRY_TLS_CA"},
		{"bearer.auth.issuer.endpoint.url bearer.auth.custom.provider.class", "Tailrace fetches no token for the registry: keep one fresh in TAILRACE_SCHEMA_REGISTRY_TOKEN_FILE"},
		{"bearer.auth.logical.cluster bearer.auth.identity.pool.id request.header.*", "Tailrace sends the registry no such header: log in with an API key"},
		{"proxy.host schema.registry.proxy.host", "set HTTPS_PROXY or HTTP_PROXY"},
	},
	obsolete: []remarked{
		{"enhanced.* generalized.sum.type.support allow.optional.map.keys discard.type.doc.default flatten.* generate.* int.for.enums optional.for.proto2 " +
			"wrapper.for.raw.primitives use.optional.for.nonrequired preserve.additional.properties ignore.modern.dialects avro.* json.* reference.* " +
			"latest.* id.compatibility.strict use.latest.version max.* http.* retries.* proxy.* ssl.* bearer.auth.* " +
			"key.subject.name.strategy value.subject.name.strategy connect.meta.data scrub.invalid.names optional.for.nullables wrapper.for.nullables " +
			"object.additional.properties", whyNoEffect},
	},
}

const whyOwnSchema = "a record always has the schema that the converter makes of it"

// confluentConverter translates the options of one of Confluent's converters, for the "key" or the "value".
func (t *translation) confluentConverter(part string, converter format.Converter) {
	option := part + ".converter"
	prefix := option + "."
	t.check(option, "Tailrace follows this converter's mapping, but its bytes have not been compared with the converter's own: "+
		"tailrace doctor tells whether the registry has the schemas, and migrate --check compares the records")
	t.registryAddress(prefix)
	t.registryLogin(prefix)
	changed := t.changedOptions(prefix, converterOptions[converter]...)
	changed = append(changed, t.changedOptions(prefix, []string{"ignore.default.for.nullables", "false", "true"}, []string{"normalize.schemas", "false", "true"})...)
	changed = append(changed, t.subjectStrategy(prefix+part+".subject.name.strategy")...)
	changed = append(changed, t.autoRegister(prefix)...)
	t.set(option, strings.ToUpper(part)+"_CONVERTER_OPTIONS", strings.Join(changed, ","))
	t.apply(prefix, registryTable)
}

// setForRegistry sets one of the variables that keys and values share.
func (t *translation) setForRegistry(option, name, value string) {
	name = "SCHEMA_REGISTRY_" + name
	if earlier := t.variable(name); earlier.Value == "" {
		t.set(option, name, value)
	} else if value != "" && t.reveal(earlier.Value) != t.reveal(value) {
		t.refuse(option, "it differs from %s, and keys and values share one registry and one login", earlier.option)
	}
}

func (t *translation) registryAddress(prefix string) {
	option := prefix + "schema.registry.url"
	addresses := items(t.take(option))
	for i, text := range addresses {
		if address, err := url.Parse(text); err == nil && address.User != nil {
			if strings.EqualFold(cmp.Or(t.left[prefix+"basic.auth.credentials.source"], "URL"), "URL") {
				password, _ := address.User.Password()
				t.setForRegistry(option, "USERNAME", address.User.Username())
				t.setForRegistry(option, "PASSWORD", password)
			}
			address.User = nil
			text = address.String()
		}
		addresses[i] = strings.TrimRight(text, "/")
	}
	if len(addresses) == 0 && t.variable("SCHEMA_REGISTRY_URL").Value == "" { // as on Confluent Cloud
		t.check(option, "it is not given: set TAILRACE_SCHEMA_REGISTRY_URL, and the registry's login")
	}
	t.setForRegistry(option, "URL", strings.Join(addresses, ","))
	if store := prefix + "schema.registry.ssl.truststore."; strings.EqualFold(t.left[store+"type"], "PEM") {
		t.setForRegistry(store+"location", "TLS_CA", t.take(store+"location"))
	}
}

func (t *translation) registryLogin(prefix string) {
	switch option := prefix + "basic.auth.credentials.source"; t.choose(option, "URL", "USER_INFO", "SASL_INHERIT") {
	case "USER_INFO":
		option = prefix + "basic.auth.user.info"
		if username, password, found := strings.Cut(cmp.Or(t.take(prefix+"schema.registry.basic.auth.user.info"), t.take(option)), ":"); found {
			t.setForRegistry(option, "USERNAME", username)
			t.setForRegistry(option, "PASSWORD", password)
		} else {
			t.check(option, "it shows no user:password, so set TAILRACE_SCHEMA_REGISTRY_USERNAME and _PASSWORD")
		}
	case "SASL_INHERIT":
		t.check(option, "set TAILRACE_SCHEMA_REGISTRY_USERNAME and _PASSWORD to Kafka's login")
	}
	if strings.EqualFold(cmp.Or(t.left[prefix+"bearer.auth.credentials.source"], "STATIC_TOKEN"), "STATIC_TOKEN") {
		t.setForRegistry(prefix+"bearer.auth.token", "TOKEN", t.take(prefix+"bearer.auth.token"))
	}
}

func (t *translation) subjectStrategy(option string) []string {
	class, strategy := t.takeKnown(option), registry.TopicName
	if class != "" && strategy.UnmarshalText([]byte(class)) != nil {
		t.refuse(option, "%s is not reproduced, only TopicNameStrategy, RecordNameStrategy and TopicRecordNameStrategy", class)
	}
	if strategy == registry.TopicName {
		return nil
	}
	return []string{"subject.name.strategy=" + string(strategy)}
}

// autoRegister turns the setting off if either converter does, and gives the other an option that turns it on.
func (t *translation) autoRegister(prefix string) []string {
	const name = "auto.register.schemas"
	if t.choose(prefix+name, "true", "false") == "false" {
		t.set(prefix+name, "SCHEMA_REGISTRY_AUTO_REGISTER", "false")
		if t.flag(prefix + "use.latest.version") { // which counts only now
			t.refuse(prefix+"use.latest.version", whyOwnSchema)
		}
	} else if strings.EqualFold(t.left["value.converter."+name], "false") || t.variable("SCHEMA_REGISTRY_AUTO_REGISTER").Value != "" {
		return []string{name + "=true"}
	}
	return nil
}

// validatedEnvironment has a stand-in for what only the place where Tailrace runs can give: the registry's files, and an address that is hidden or missing.
func (t *translation) validatedEnvironment() []string {
	address := t.variable("SCHEMA_REGISTRY_URL").Value
	unknown := t.hides(address) || address == "" && slices.ContainsFunc([]string{"KEY_CONVERTER", "VALUE_CONVERTER"}, func(name string) bool {
		return format.Converter(t.variable(name).Value).Registers()
	})
	environment := Entries(t.without(func(v Variable) bool {
		return v.Name == "SCHEMA_REGISTRY_TLS_CA" || v.Name == "SCHEMA_REGISTRY_URL" && unknown
	}))
	if unknown {
		environment = append(environment, setting.Prefix+"SCHEMA_REGISTRY_URL=https://registry.invalid")
	}
	return environment
}
