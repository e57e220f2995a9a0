package config

import (
	"maps"
	"reflect"

	"tailrace/internal/setting"
)

// withoutSecrets returns the variables whose fields in a settings struct are not secrets.
func withoutSecrets[Settings any](all variables) variables {
	open := maps.Clone(all)
	var visit func(reflect.Type)
	visit = func(settings reflect.Type) {
		for field := range settings.Fields() {
			if field.Type == reflect.TypeFor[setting.Secret]() {
				delete(open, field.Tag.Get("env"))
			} else if field.Type.Kind() == reflect.Struct {
				visit(field.Type)
			}
		}
	}
	visit(reflect.TypeFor[Settings]())
	return open
}
