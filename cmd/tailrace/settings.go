package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tailrace/internal/config"
	"tailrace/internal/setting"
)

//go:generate sh -c "go run . settings --markdown > ../../docs/all-settings.md && go run . settings --schema > ../../deploy/tailrace.schema.json"

func init() { commands = append(commands, newSettings) }

func newSettings() *cobra.Command {
	var schema, markdown bool
	command := &cobra.Command{
		Use:   "settings [WORD]",
		Short: "Describe every setting, or those with a word in their names",
		Long: `Describe every setting, or those with a word in their names.

A name such as MONGO_URI is the variable TAILRACE_MONGO_URI, and the key
mongo_uri in the file that --config names. A variable overrides the file, and in
a file ${NAME} is the value of any variable. A rule gives some collections other
values:

  name: shop
  watch: [shop.*]
  mongo_uri: ${MONGO_URI}
  rules:
    pii:
      match: [shop.users]
      fields_mask: [email]

As variables, that rule is TAILRACE_RULE_PII_MATCH=shop.users and
TAILRACE_RULE_PII_FIELDS_MASK=email. A list there has commas between its items.`,
		Example: `  tailrace settings kafka
  tailrace settings --schema > tailrace.schema.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			switch {
			case schema:
				return config.WriteSchema(command.OutOrStdout())
			case markdown:
				return config.WriteMarkdown(command.OutOrStdout())
			}
			found, err := findSettings(strings.Join(arguments, ""))
			if err != nil {
				return err
			}
			return config.WriteHelp(command.OutOrStdout(), found)
		},
	}
	command.Flags().BoolVar(&schema, "schema", false, "print a JSON Schema of the file, for editors")
	command.Flags().BoolVar(&markdown, "markdown", false, "print the manual's page")
	usual := command.HelpFunc()
	command.SetHelpFunc(func(command *cobra.Command, arguments []string) {
		usual(command, arguments)
		_ = config.WriteHelp(command.OutOrStdout(), config.Settings()) // as cobra does, when nobody reads
	})
	return command
}

func findSettings(word string) ([]config.Setting, error) {
	word = strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(word), "-", "_")), setting.Prefix)
	found := slices.DeleteFunc(slices.Clone(config.Settings()), func(s config.Setting) bool { return !strings.Contains(s.Name, word) })
	if len(found) == 0 {
		return nil, fmt.Errorf("no setting has %q in its name; `tailrace settings` lists them all", word)
	}
	return found, nil
}
