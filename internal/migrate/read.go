package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/jsonc"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tailrace/internal/setting"
)

const largestFile = 1 << 20

// Options are the settings of a connector or a worker. Few tell an empty value from none.
type Options map[string]string

// Read takes one connector's settings: the body of a REST call, a bare map in JSON or YAML, a .properties
// file, or a resource of Strimzi or of Confluent for Kubernetes. The file's name may be empty.
func Read(in io.Reader, file string) (Options, error) {
	options, err := read(in, file, "KafkaConnector", "Connector")
	if err == nil && options["connector.class"] == "" {
		err = errors.New("it has no connector.class: give one connector's REST body, config map, .properties file or Strimzi KafkaConnector")
	}
	return options, err
}

// ReadWorker takes a worker's properties, the CONNECT_ variables of its container, or a Strimzi KafkaConnect.
func ReadWorker(in io.Reader, file string) (Options, error) {
	found, err := read(in, file, strimziWorker)
	if err != nil {
		return nil, err
	}
	options := Options{}
	for name, value := range found {
		if name == strings.ToUpper(name) {
			name = strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, "CONNECT_")), "_", ".")
		}
		options[name] = value
	}
	if options["key.converter"] == "" || options["value.converter"] == "" {
		return nil, errors.New("it lacks key.converter or value.converter, which every worker has: give the properties that the worker was started with")
	}
	return options, nil
}

// yamlKey finds what only YAML has. A properties file may have colons too, but seldom does.
var yamlKey = regexp.MustCompile(`(?m)^[\s-]*["']?(apiVersion|kind|connector\.class|key\.converter|CONNECT_\w+)["']?\s*:\s`)

func read(in io.Reader, file string, kinds ...string) (Options, error) {
	text, err := io.ReadAll(io.LimitReader(withoutBOM(in), largestFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > largestFile {
		return nil, errors.New("it is larger than 1 MiB, which no connector's settings are")
	}
	var all []resource
	plain := jsonc.ToJSON(text) // without comments and trailing commas, and with every line in its place
	switch start := bytes.TrimSpace(plain); {
	case bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")):
		all, err = readJSON(plain)
	case bytes.Contains(text, []byte(`"connector.class"`)) && bytes.Contains(text, []byte("curl")):
		err = errors.New("it is a script: save the body that it sends, or give Connect's URL and the connector's name")
	case yamlKey.Match(text) && !strings.HasSuffix(file, ".properties"):
		all, err = readYAML(text)
	default:
		properties, err := setting.ReadProperties(text)
		return trimmed(properties), err
	}
	if err != nil {
		return nil, err
	}
	return theOne(all, kinds)
}

func withoutBOM(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

func trimmed[Value ~string](found map[string]Value) Options {
	options := Options{}
	for name, value := range found {
		options[strings.TrimSpace(name)] = strings.TrimSpace(string(value))
	}
	return options
}

// resource is one object of a file. It decodes it into a pointer, as its library does.
type resource func(into any) error

func readJSON(text []byte) (all []resource, err error) {
	// Connect too passes over what follows the body, such as a note on how to send it.
	for decoder := json.NewDecoder(bytes.NewReader(text)); decoder.More(); {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if err != nil && len(all) > 0 && !bytes.Contains(text[decoder.InputOffset():], []byte("connector.class")) {
			break
		} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(text[:min(syntax.Offset, int64(len(text)))], []byte("\n")), err)
		} else if err != nil {
			return nil, fmt.Errorf("it is not JSON: %w", err)
		}
		values := []json.RawMessage{value}
		if value[0] == '[' {
			_ = json.Unmarshal(value, &values) // it is an array
		}
		for _, value := range values {
			all = append(all, func(into any) error { return json.Unmarshal(value, into) })
		}
	}
	return all, nil
}

func readYAML(text []byte) (all []resource, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		nodes := document.Content
		if len(nodes) == 1 && nodes[0].Kind == yaml.SequenceNode {
			nodes = nodes[0].Content
		}
		for _, node := range nodes {
			if node.Kind == yaml.MappingNode {
				all = append(all, node.Decode)
			}
		}
	}
}

// theOne returns the options of the only resource that is of one of the kinds, or of no kind.
func theOne(all []resource, kinds []string) (options Options, err error) {
	var names []string
	for _, decode := range all {
		var outer struct{ Kind scalar }
		if decode(&outer) != nil || outer.Kind != "" && !slices.Contains(kinds, string(outer.Kind)) {
			continue
		}
		if options, err = optionsOf(decode); err != nil {
			return nil, err
		}
		names = append(names, options["name"])
	}
	if len(names) != 1 {
		return nil, fmt.Errorf("it has %d connectors or resources of the kind %s %q: give a file with one", len(names), kinds[0], names)
	}
	return options, nil
}

const strimziWorker = "KafkaConnect"

// wrapper is a REST body or a Kubernetes resource.
type wrapper struct {
	Name     scalar
	Config   map[string]scalar
	Kind     scalar
	Metadata struct{ Name scalar }
	Spec     struct {
		Name, Class, Version scalar
		Config, Configs      map[string]scalar
		BootstrapServers     scalar `yaml:"bootstrapServers"`
		OffsetStorageTopic   scalar `yaml:"offsetStorageTopic"`
	}
}

func optionsOf(decode resource) (Options, error) {
	var w wrapper
	err := decode(&w)
	if err == nil && w.Kind == "" && w.Config == nil {
		err = decode(&w.Config)
	}
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, errors.New(`it is neither {"name":…,"config":{…}} nor the config of one connector`)
	} else if err != nil {
		return nil, err
	}
	options := trimmed(w.Config)
	for _, config := range []map[string]scalar{w.Spec.Config, w.Spec.Configs} {
		if config != nil {
			options = trimmed(config)
		}
	}
	outside := map[string]scalar{"name": cmp.Or(w.Spec.Name, w.Metadata.Name, w.Name), "connector.class": w.Spec.Class, "connector.plugin.version": w.Spec.Version}
	if w.Kind == strimziWorker {
		const converter = "org.apache.kafka.connect.json.JsonConverter" // Strimzi's defaults
		outside = map[string]scalar{
			"key.converter":        scalar(cmp.Or(options["key.converter"], converter)),
			"value.converter":      scalar(cmp.Or(options["value.converter"], converter)),
			"offset.storage.topic": cmp.Or(w.Spec.OffsetStorageTopic, scalar(options["offset.storage.topic"]), "connect-cluster-offsets"),
			"bootstrap.servers":    w.Spec.BootstrapServers,
		}
	}
	for name, value := range trimmed(outside) {
		if value != "" {
			options[name] = value
		}
	}
	return options, nil
}

// scalar is an option's value. Connect takes numbers and booleans as their text.
type scalar string

var errNotScalar = errors.New("an option's value is a list or a map: write it as a string, as Connect requires")

func (s *scalar) UnmarshalJSON(text []byte) error {
	switch text[0] {
	case '"', 'n':
		return json.Unmarshal(text, (*string)(s))
	case '{', '[':
		return errNotScalar
	}
	*s = scalar(text)
	return nil
}

func (s *scalar) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf("line %d: %w", node.Line, errNotScalar)
	}
	*s = scalar(node.Value)
	return nil
}
