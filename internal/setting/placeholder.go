package setting

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"
)

// placeholder is a reference to one of the three config providers that Kafka ships.
var placeholder = regexp.MustCompile(`\$\{(file|directory|env):(?:([^}]*?):)?([^}]*)\}`)

// Resolve puts its value in the place of each ${file:PATH:KEY}, ${directory:PATH:FILE}
// and ${env:NAME}, as Kafka Connect does. A value is not searched for placeholders,
// and no error holds one. The environment has entries of the form NAME=value.
func Resolve(text string, environment []string) (resolved string, err error) {
	resolved = placeholder.ReplaceAllStringFunc(text, func(found string) string {
		parts := placeholder.FindStringSubmatch(found)
		value, failure := provide(parts[1], parts[2], parts[3], environment)
		if failure != nil {
			err = cmp.Or(err, fmt.Errorf("%s: %w", found, failure))
		}
		return value
	})
	return resolved, err
}

func provide(provider, path, key string, environment []string) (string, error) {
	if provider == "env" {
		for _, entry := range slices.Backward(environment) {
			if value, found := strings.CutPrefix(entry, key+"="); found {
				return value, nil
			}
		}
		return "", errors.New("the variable is not set")
	}
	if provider == "directory" || path == "" {
		contents, err := os.ReadFile(filepath.Join(path, key))
		return strings.TrimRight(string(contents), "\r\n"), err
	}
	contents, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	all, err := ReadProperties(contents)
	if err != nil {
		return "", errors.New("it is not a properties file") // the cause may quote it
	}
	value, found := all[key]
	if !found {
		return "", errors.New("the file has no such key")
	}
	return value, nil
}

var javaLineBreaks = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// ReadProperties reads one of Java's properties files.
func ReadProperties(text []byte) (map[string]string, error) {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library ends a continued line at the \n of a \r\n, and wants a line after the last backslash.
	loaded, err := loader.LoadBytes([]byte(javaLineBreaks.Replace(strings.TrimPrefix(string(text), "\ufeff")) + "\n"))
	if err != nil {
		return nil, err
	}
	return loaded.Map(), nil
}
