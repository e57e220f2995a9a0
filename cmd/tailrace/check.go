package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"tailrace/internal/config"
)

func init() { commands = append(commands, newCheck) }

func newCheck() *cobra.Command {
	var withoutSecrets bool
	command := &cobra.Command{
		Use:   "check [FILE...]",
		Short: "Validate settings without a server",
		Long: `Validate the settings, or those of each FILE, as run and apply would at their
start. It connects to nothing; tailrace doctor checks them against the servers.

It exits 0 if all are valid, and 2 otherwise.`,
		Example: `  tailrace check --config tailrace.yaml
  tailrace check --without-secrets teams/*.yaml`,
		RunE: func(command *cobra.Command, paths []string) (failure error) {
			if len(paths) == 0 || configFlag != "" {
				paths = append([]string{configPath()}, paths...)
			}
			for _, path := range paths {
				values, err := checkSettings(path, withoutSecrets)
				if err != nil {
					command.PrintErrln(values.Locate(err))
					failure = errBadSettings
				} else {
					command.Printf("%s: valid\n", cmp.Or(path, "The environment"))
				}
				for _, note := range values.Overridden {
					command.PrintErrln(note)
				}
			}
			return failure
		},
	}
	command.Flags().BoolVar(&withoutSecrets, "without-secrets", false, "take a file's passwords, keys and URIs as valid without reading them, for CI")
	return command
}

func checkSettings(path string, withoutSecrets bool) (values config.Values, err error) {
	var text []byte
	if path != "" {
		if text, err = config.ReadFile(path); err != nil {
			return values, err
		}
	}
	read := config.Read
	if withoutSecrets {
		read = config.ReadWithoutSecrets
	}
	if values, err = read(path, text, os.Environ()); err != nil {
		return values, err
	}
	settings, err := values.Load()
	if err != nil {
		return values, err
	}
	return values, settings.ForAll()
}
