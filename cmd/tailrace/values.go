package main

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync"

	"tailrace/internal/config"
	"tailrace/internal/setting"
)

var configFlag string

// configPath returns the settings file, or "" if there is none.
func configPath() string { return cmp.Or(strings.TrimSpace(configFlag), config.Path(os.Environ())) }

// givenText reads the settings file once, since it may be a pipe.
var givenText = sync.OnceValues(func() ([]byte, error) {
	if configPath() == "" {
		return nil, nil
	}
	return config.ReadFile(configPath())
})

// givenValues returns the settings that the process started with.
func givenValues() (config.Values, error) {
	text, err := givenText()
	if err != nil {
		return config.Values{}, err
	}
	return config.Read(configPath(), text, os.Environ())
}

// environment returns the process's environment as it would be with the file's settings in variables.
func environment() ([]string, error) {
	if configPath() == "" {
		return os.Environ(), nil
	}
	values, err := givenValues()
	others := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(strings.ToUpper(entry), setting.Prefix) })
	return append(others, values.Environment()...), err
}
