package main

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func eachCommand(parent *cobra.Command, visit func(*cobra.Command)) {
	visit(parent)
	for _, command := range parent.Commands() {
		eachCommand(command, visit)
	}
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	eachCommand(newRoot(), func(command *cobra.Command) {
		if !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("%s needs an Example", command.CommandPath())
		}
		for line := range strings.Lines(command.Example) {
			_, line, _ = strings.Cut(line, "tailrace ")
			words := strings.Fields(line[:strings.IndexAny(line+">", ">|")])
			shown, flags, err := newRoot().Find(words)
			if err == nil {
				err = shown.ParseFlags(flags)
			}
			if err != nil {
				t.Errorf("tailrace %s: %v", line, err)
			}
		}
	})
}

func TestMissingArgumentPrintsTheUsage(t *testing.T) {
	for line, want := range map[string]string{
		"snapshot":         "NAMESPACE is missing\n\nUsage:\n  tailrace snapshot NAMESPACE",
		"checkpoints skip": "NAMESPACE is missing\n\nUsage:\n  tailrace checkpoints skip NAMESPACE",
		"replay shop.a":    "Usage:\n  tailrace replay NAMESPACE --from",
		"verify a.b c.d":   "received 2\n\nUsage:",
		"run --config=":    "--config is empty",
	} {
		root := newRoot()
		root.SetArgs(strings.Fields(line))
		root.SetOut(io.Discard)
		command, err := root.ExecuteC()
		if err == nil || !strings.Contains(explainUsage(command, err), want) {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestHelpListsTheSettings(t *testing.T) {
	var help strings.Builder
	root := newRoot()
	root.SetArgs([]string{"help", "settings"})
	root.SetOut(&help)
	if err := root.Execute(); err != nil || !strings.Contains(help.String(), "Takes: at-least-once, exactly-once. Default: at-least-once.") {
		t.Errorf("%v: %s", err, &help)
	}
}
