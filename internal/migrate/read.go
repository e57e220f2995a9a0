package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const largestFile = 1 << 20

// Options are a connector's settings. Few tell an empty value from none.
type Options map[string]string

var yamlKey = regexp.MustCompile(`(?m)^\s*["']?(apiVersion|kind)["']?\s*:`)

// Read takes the body of a REST call, a bare config map, a .properties file or
// a Strimzi KafkaConnector.
func Read(in io.Reader) (Options, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), largestFile+1))
	if err != nil {
		return nil, err
	}
	if len(text) > largestFile {
		return nil, errors.New("it is larger than 1 MiB, which no connector's settings are")
	}
	read := readProperties
	if start := bytes.TrimSpace(text); bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
		read = readJSON
	} else if yamlKey.Match(text) {
		read = readYAML
	} else if bytes.Contains(text, []byte(`"connector.class"`)) { // JSON with something before it, which the error points at
		read = readJSON
	}
	found, err := read(text)
	if err != nil {
		return nil, err
	}
	options := Options{}
	for name, value := range found {
		options[strings.TrimSpace(name)] = strings.TrimSpace(string(value))
	}
	if options["connector.class"] == "" {
		return nil, errors.New("it has no connector.class: give one connector's REST body, config map, .properties file or Strimzi KafkaConnector")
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

// wrapper is a REST body or a Kubernetes resource.
type wrapper struct {
	Name     scalar
	Config   map[string]scalar
	Kind     scalar
	Metadata struct{ Name scalar }
	Spec     struct {
		Class  scalar
		Config map[string]scalar
	}
}

const strimziKind = "KafkaConnector"

func (w wrapper) options() map[string]scalar {
	options := w.Config
	if w.Kind == strimziKind {
		options = w.Spec.Config
	}
	if options != nil {
		options["name"] = cmp.Or(w.Metadata.Name, w.Name, options["name"])
		options["connector.class"] = cmp.Or(w.Spec.Class, options["connector.class"])
	}
	return options
}

func readJSON(text []byte) (options map[string]scalar, err error) {
	var outer wrapper
	if err = json.Unmarshal(text, &outer); err == nil {
		options = outer.options()
		if options == nil {
			err = json.Unmarshal(text, &options)
		}
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not JSON: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	if _, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, errors.New(`it is neither {"name":…,"config":{…}} nor the config of one connector`)
	}
	return options, err
}

func readYAML(text []byte) (options map[string]scalar, err error) {
	var names []string
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		var resource struct{ Kind scalar }
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if err := node.Decode(&resource); err != nil {
			return nil, err
		}
		if resource.Kind == strimziKind {
			var outer wrapper
			if err := node.Decode(&outer); err != nil {
				return nil, err
			}
			options = outer.options()
			names = append(names, string(outer.Metadata.Name))
		}
	}
	if len(names) != 1 {
		return nil, fmt.Errorf("it has %d resources of the kind %s %q: give a file with one", len(names), strimziKind, names)
	}
	return options, nil
}

var javaLineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func readProperties(text []byte) (map[string]scalar, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library ends a continued line at the \n of a \r\n, and wants a line after the last backslash.
	loaded, err := loader.LoadBytes([]byte(javaLineBreaks.Replace(string(text)) + "\n"))
	if err != nil {
		return nil, err
	}
	options := map[string]scalar{}
	for name, value := range loaded.Map() {
		options[name] = scalar(value)
	}
	return options, nil
}
