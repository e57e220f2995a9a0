package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/internal/setting"
)

func secretsFolder(t *testing.T) string {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"db.properties":  "\ufeffuser = app\r\npassword=s3cret\\\r\n  @:/${env:HOME}\r\n",
		"password":       "s3cret\n",
		"bad.properties": `password=s3cret\u12`,
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func TestPlaceholdersAreResolvedAndNeverShown(t *testing.T) {
	folder := secretsFolder(t)
	for written, want := range map[string]string{
		"${file:@/db.properties:password}":            "s3cret@:/${env:HOME}",
		"${file:@/db.properties:user}-${env:STAGE}":   "app-s3cret=1",
		"${directory:@:password}":                     "s3cret",
		"${file:@/password}":                          "s3cret",
		"${vault:a:b}, ${HOME} and $file:a stay text": "${vault:a:b}, ${HOME} and $file:a stay text",
	} {
		environment := []string{"STAGE=s3cret=1", "TAILRACE_WATCH=a.b", "TAILRACE_KAFKA_PASSWORD=" + strings.ReplaceAll(written, "@", folder)}
		config, err := Load(environment)
		if err != nil || string(config.Kafka.Password) != want {
			t.Errorf("%s gives %q, %v", written, string(config.Kafka.Password), err)
		}
		values, _ := Read("", nil, environment)
		if shown := fmt.Sprint(config, values.Shown()); strings.Contains(shown, "s3cret") {
			t.Errorf("%s shows as %s", written, shown)
		}
	}
}

func TestPlaceholderWithoutAValueNamesItsVariable(t *testing.T) {
	folder := secretsFolder(t)
	for written, want := range map[string]string{
		"${env:MISSING}":                    "is not set",
		"${file:@/db.properties:missing}":   "no such key",
		"${file:@/missing:password}":        "no such file",
		"${file:@/bad.properties:password}": "not a properties file",
		"${directory:@:missing}":            "no such file",
	} {
		_, err := Load([]string{"TAILRACE_MONGO_URI=mongodb://app:s3cret@" + strings.ReplaceAll(written, "@", folder)})
		if text := fmt.Sprint(err); !setting.IsError(err) || !strings.Contains(text, "MONGO_URI: ${") || !strings.Contains(text, want) || strings.Contains(text, "s3cret") {
			t.Errorf("%s gives %v", written, err)
		}
	}
}
