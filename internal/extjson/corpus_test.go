package extjson

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tailrace/internal/referencetest"
)

type corpusFile struct {
	Valid []struct {
		Description string
		BSON        string `json:"canonical_bson"`
		Degenerate  string `json:"degenerate_bson"`
		Canonical   string `json:"canonical_extjson"`
		Relaxed     string `json:"relaxed_extjson"`
	}
	DecodeErrors []struct{ BSON string }
}

// The corpus belongs to MongoDB's driver specifications, whose licence keeps it
// out of this repository.
func TestSpellingAgreesWithTheBSONCorpus(t *testing.T) {
	folder := referencetest.Folder(t, "BSON_CORPUS")
	paths, _ := filepath.Glob(filepath.Join(folder, "*.json"))
	if len(paths) == 0 {
		t.Fatalf("no corpus in %s", folder)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var file corpusFile
			if err := json.Unmarshal(text, &file); err != nil {
				t.Fatal(err)
			}
			for _, c := range file.Valid {
				checkCorpusCase(t, c.Description, Canonical, c.BSON, c.Canonical)
				checkCorpusCase(t, c.Description, Canonical, c.Degenerate, c.Canonical)
				checkCorpusCase(t, c.Description, Relaxed, c.BSON, c.Relaxed)
			}
			for _, c := range file.DecodeErrors {
				document, _ := hex.DecodeString(c.BSON)
				checkAnyBytes(t, document)
			}
		})
	}
}

func checkCorpusCase(t *testing.T, name string, dialect *Dialect, hexBSON, want string) {
	t.Helper()
	if hexBSON == "" || want == "" {
		return
	}
	document, _ := hex.DecodeString(hexBSON)
	got, _, err := dialect.AppendDocument(nil, document)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	if diff := cmp.Diff(tokens(t, []byte(want)), tokens(t, got)); diff != "" {
		t.Errorf("%s: (-want +got)\n%s", name, diff)
	}
}
