//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
	"tailrace/internal/config"
)

// toolOutput runs a program in a folder, and requires it to succeed.
func toolOutput(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func fileText(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	harness.Must(t, err)
	return string(text)
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	program, err := stack.Promtool(t.Context())
	harness.Must(t, err)
	toolOutput(t, ".", program, args...)
}

func TestAlertsFireForTheirFaultsOnly(t *testing.T) {
	t.Parallel()
	promtool(t, "check", "rules", "../deploy/alerts.yaml")
	promtool(t, "test", "rules", "testdata/alerts_test.yaml")
}

func TestDashboardQueriesAreValid(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Must(t, json.Unmarshal([]byte(fileText(t, "../deploy/dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: query_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	harness.Must(t, lacks(rules, "tailrace_lag_seconds"))
	file := filepath.Join(t.TempDir(), "rules.yaml")
	harness.Must(t, os.WriteFile(file, []byte(rules), 0o600))
	promtool(t, "check", "rules", file)
}

func TestDashboardAlertsAndManualUseOnlyMetricsThatExist(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	bridge := s.shopInEveryState()
	page := bridge.AwaitAnswer("/metrics", http.StatusOK, "tailrace_parked{", "tailrace_snapshot_copied_documents{", "tailrace_oplog_headroom_seconds{")
	names := regexp.MustCompile(`\btailrace_[a-z][a-z_]+`)
	served := names.FindAllString(page, -1)
	for _, file := range []string{"../deploy/dashboard.json", "../deploy/alerts.yaml", "../docs/operations.md"} {
		for _, name := range names.FindAllString(fileText(t, file), -1) {
			if !slices.Contains(served, name) {
				t.Errorf("%s uses %s, which the bridge does not serve", file, name)
			}
		}
	}
	manual := fileText(t, "../docs/operations.md")
	for _, family := range regexp.MustCompile(`# TYPE (tailrace_\w+)`).FindAllStringSubmatch(page, -1) {
		if !strings.Contains(manual, "`"+family[1]+"`") {
			t.Errorf("the manual lacks %s", family[1])
		}
	}
}

func TestManualHasARunbookForEachParkingReasonAndAlert(t *testing.T) {
	t.Parallel()
	manual := fileText(t, "../docs/operations.md")
	for _, subject := range []struct{ file, pattern, entry string }{
		{"../checkpoint/record.go", `Reason = "(.+)"`, "\n### `%s`\n"},
		{"../deploy/alerts.yaml", `alert: (\w+)`, "\n| `%s` |"},
	} {
		found := regexp.MustCompile(subject.pattern).FindAllStringSubmatch(fileText(t, subject.file), -1)
		if len(found) == 0 {
			t.Errorf("nothing in %s matches %s", subject.file, subject.pattern)
		}
		for _, name := range found {
			if !strings.Contains(manual, fmt.Sprintf(subject.entry, name[1])) {
				t.Errorf("the manual lacks %s", name[1])
			}
		}
	}
}

func TestKubernetesManifestHasSoundSettingsAndProbes(t *testing.T) {
	t.Parallel()
	type probe struct {
		Get struct{ Path, Port string } `yaml:"httpGet"`
	}
	type container struct {
		Args  []string
		Env   []struct{ Name, Value string }
		Ports []struct {
			Name   string
			Number int `yaml:"containerPort"`
		}
		Mounts []struct {
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
	}
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []container }
			}
		}
	}
	harness.Must(t, yaml.Unmarshal([]byte(fileText(t, "../deploy/kubernetes.yaml")), &deployment))
	pod := deployment.Spec.Template.Spec.Containers[0]
	var environment []string
	for _, variable := range pod.Env {
		environment = append(environment, variable.Name+"="+variable.Value)
	}
	var configMap struct{ Data map[string]string }
	_, last, _ := strings.CutLast(fileText(t, "../deploy/kubernetes.yaml"), "\n---\n")
	harness.Must(t, yaml.Unmarshal([]byte(last), &configMap))
	folder, name := filepath.Split(config.Path(environment))
	if folder != pod.Mounts[0].Path+"/" {
		t.Errorf("nothing is mounted at %s", folder)
	}
	values, err := config.Read(name, []byte(configMap.Data[name]), environment)
	harness.Must(t, err)
	settings, err := values.Load()
	harness.Must(t, err)
	harness.Must(t, settings.ForRun())
	if port := pod.Ports[0]; settings.Admin.Address != fmt.Sprint(":", port.Number) || pod.Liveness.Get.Port != port.Name || pod.Readiness.Get.Port != port.Name {
		t.Errorf("the probes do not reach %s: %+v", settings.Admin.Address, pod)
	}

	s := newScene(t)
	kafka := s.Proxy()
	kafka.Cut()
	bridge := s.Launch(nil, pod.Args...)
	bridge.AwaitAnswer(pod.Liveness.Get.Path, http.StatusOK)
	bridge.AwaitAnswer(pod.Readiness.Get.Path, http.StatusServiceUnavailable)
	kafka.Heal()
	bridge.AwaitAnswer(pod.Readiness.Get.Path, http.StatusOK)
}
