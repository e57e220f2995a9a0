package config

import (
	"slices"
	"strings"

	"tailrace/internal/setting"
)

// Shown returns the values by the full names of their variables, with a placeholder for each secret.
func (v Values) Shown() map[string]string {
	shown := map[string]string{}
	for prefix, group := range v.groups {
		for name, value := range group {
			if lookUp(name).Secret || strings.HasSuffix(name, "_URL") && strings.ContainsAny(value, "@?") { // a URL can hold a login or a key
				value = setting.Secret(value).String()
			}
			shown[setting.Prefix+prefix+name] = value
		}
	}
	return shown
}

// standIn passes for a password, a key and a connection string.
const standIn = "mongodb://stand-in.invalid"

// ReadWithoutSecrets is Read for a machine that lacks the secrets. Each secret that the
// file names, or gives a file for, gets a value that is valid and of no use.
func ReadWithoutSecrets(path string, text []byte, environment []string) (Values, error) {
	return read(fileReader{path: path, withoutSecrets: true}, text, environment)
}

// forms returns the names under which a setting can be given: for a secret, its own and that of its file.
func forms(name string) []string {
	if plain := strings.TrimSuffix(name, "_FILE"); slices.Contains(names(secret), plain) {
		return []string{plain, plain + "_FILE"}
	}
	return []string{name}
}
