package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// readAll returns the repository's files that have an ending, by path.
func readAll(t *testing.T, ending string) map[string]string {
	t.Helper()
	root, files := os.DirFS("../.."), map[string]string{}
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ending) {
			return err
		}
		text, err := fs.ReadFile(root, name)
		files[name] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("read the %s files: %d, %v", ending, len(files), err)
	}
	return files
}

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestTheManualCitesOnlyTestsThatExist(t *testing.T) {
	var tests []string
	for _, source := range readAll(t, "_test.go") {
		tests = append(tests, captures(`(?m)^func (\w+)`, source)...)
	}
	for page, text := range readAll(t, ".md") {
		for _, cited := range captures(`\b(Test[A-Z]\w+…?)`, text) {
			prefix, family := strings.CutSuffix(cited, "…")
			if !slices.ContainsFunc(tests, func(test string) bool { return test == cited || family && strings.HasPrefix(test, prefix) }) {
				t.Errorf("%s cites %s", page, cited)
			}
		}
	}
}

func TestOnlyContributorsPagesNameTests(t *testing.T) {
	forContributors := []string{"CONTRIBUTING.md", "docs/architecture.md", "docs/testing.md"}
	for page, text := range readAll(t, ".md") {
		if cited := captures(`\b(Test[A-Z]\w+)`, text); len(cited) > 0 && !slices.Contains(forContributors, page) {
			t.Errorf("%s names %s, which belong in docs/testing.md", page, cited)
		}
	}
}

func TestTheManualHasNoBrokenLink(t *testing.T) {
	pages, punctuation := readAll(t, ".md"), regexp.MustCompile(`[^\w -]`)
	for page, text := range pages {
		for _, link := range captures(`\]\(([^):]+)\)`, text) {
			target, anchor, _ := strings.Cut(link, "#")
			if target == "" {
				target = path.Base(page)
			}
			target = path.Join(path.Dir(page), target)
			_, err := os.Stat(path.Join("../..", target))
			if err != nil || anchor != "" && !slices.ContainsFunc(captures(`(?m)^#+ (.*)`, pages[target]), func(heading string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s links to %s", page, link)
			}
		}
	}
}

func TestTheManualsIndexListsEveryPage(t *testing.T) {
	pages := readAll(t, ".md")
	listed := captures(`\]\(([^)#]+)`, pages["docs/README.md"])
	for page := range pages {
		if name, inManual := strings.CutPrefix(page, "docs/"); inManual && name != "README.md" && !slices.Contains(listed, name) {
			t.Errorf("docs/README.md has no link to %s", name)
		}
	}
}

func TestTheManualNamesEveryCommand(t *testing.T) {
	var manual string
	for _, text := range readAll(t, ".md") {
		manual += text
	}
	for _, command := range newRoot().Commands() {
		for _, named := range append(command.Commands(), command) {
			if !strings.Contains(manual, named.CommandPath()) {
				t.Errorf("no page has %q", named.CommandPath())
			}
		}
	}
}
