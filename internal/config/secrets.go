package config

import (
	"reflect"
	"slices"
	"strings"

	"tailrace/connector/plan"
	"tailrace/internal/setting"
)

// Shown returns the variables that are set, by their full names, with a
// placeholder for each secret. Load must have accepted the environment.
func Shown(environment []string) map[string]string {
	hidden := slices.Concat(secrets[Config](), secrets[plan.CollectionSettings]())
	shown := map[string]string{}
	for name, value := range collect(environment) {
		secret := slices.ContainsFunc(hidden, func(end string) bool { return strings.HasSuffix(name, end) }) // under a rule or not
		if secret || strings.HasSuffix(name, "_URL") && strings.ContainsAny(value, "@?") {                   // a URL can hold a login or a key
			value = setting.Secret(value).String()
		}
		shown[setting.Prefix+name] = value
	}
	return shown
}

// secrets returns the variables of a settings struct that are secrets.
func secrets[Settings any]() []string { return secretsOf(reflect.TypeFor[Settings]()) }

func secretsOf(settings reflect.Type) (names []string) {
	for field := range settings.Fields() {
		if field.Type == reflect.TypeFor[setting.Secret]() {
			names = append(names, field.Tag.Get("env"))
		} else if field.Type.Kind() == reflect.Struct {
			names = append(names, secretsOf(field.Type)...)
		}
	}
	return names
}
