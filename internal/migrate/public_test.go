package migrate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tailrace/internal/config"
	"tailrace/internal/referencetest"
)

// refusedInPublic has the options for which each of those files is refused.
var refusedInPublic = map[string][]string{
	"041.json": {"transforms.JsonToStruct.type"}, // a Java class of its own
}

func TestPublicConnectorsGiveSettingsThatLoad(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(referencetest.Folder(t, "CONFIGS"), "[0-9]*"))
	refused := map[string][]string{}
	for _, file := range files {
		name := filepath.Base(file)
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		options, err := Read(strings.NewReader(string(text)), name)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		m, err := Translate(options, Deployment{Name: "public"})
		if refusal, found := errors.AsType[Refusal](err); found {
			for _, remark := range refusal {
				refused[name] = append(refused[name], remark.Option)
			}
		} else if err := loadsInBothForms(m); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if diff := cmp.Diff(refusedInPublic, refused); diff != "" {
		t.Errorf("the refusals have changed (-pinned +now):\n%s", diff)
	}
	t.Logf("%d of %d files are accepted", len(files)-len(refused), len(files))
}

// loadsInBothForms validates the settings as run does, from variables and from the file that --yaml prints.
func loadsInBothForms(m *Migration) error {
	var environment []string
	for _, entry := range m.Environment() {
		environment = append(environment, placeholder.ReplaceAllString(entry, "secret"))
	}
	fromVariables, err := config.Read("", nil, environment)
	if err != nil {
		return err
	}
	text, err := config.YAML(environment)
	if err != nil {
		return err
	}
	fromFile, err := config.Read("tailrace.yaml", text, nil)
	if err != nil {
		return err
	}
	if diff := cmp.Diff(fromVariables.Environment(), fromFile.Environment()); diff != "" {
		return fmt.Errorf("the file means something else (-variables +file):\n%s", diff)
	}
	settings, err := fromFile.Load()
	if err != nil {
		return err
	}
	return settings.ForRun()
}
