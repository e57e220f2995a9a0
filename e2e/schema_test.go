//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func TestSchemaCommandNeedsNoKafkaAndShowsNothingHidden(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Set("KAFKA_BROKERS="+stack.FreeAddress(), "FIELDS_EXCLUDE=secret", "FIELDS_MASK=card", `FILTER={"draft":{"$exists":false}}`)
	s.do(`{"insert":"orders","documents":[{"_id":1,"price":1.5,"address":{"zip code":"N1"},"secret":1,"card":{"secret":1}},
		{"_id":2,"price":2},{"_id":3,"price":"free"},{"_id":4},{"_id":5,"draft":"secret"}]}`)
	printed := func(settings string, arguments ...string) string {
		result := s.Launch(strings.Fields(settings), append([]string{"schema", s.NS("orders")}, arguments...)...).Wait()
		s.exits(result, 0)
		if strings.Contains(result.Stdout, "secret") || strings.Contains(result.Stdout, "draft") {
			t.Errorf("it shows what is hidden:\n%s", result.Stdout)
		}
		return result.Stdout
	}

	const table = `COLUMN            TYPE    NULLS  CONFLICTS  FIELD
_id               long    0%     0%         _id
price             double  50%    25%        price
address           record  75%    0%         address
address.zip_code  string  0%     0%         address.zip code
card              string  75%    0%         card
price__string     string  75%    50%        price

6 columns from 4 documents.
`
	if got := printed(""); got != table {
		t.Errorf("got\n%s\nwant\n%s", got, table)
	}
	harness.Must(t, lacks(printed("FLATTEN=_ METADATA_FIELDS=deleted", "--as", "Flink"), "`address_zip_code` STRING", "`_deleted` BOOLEAN", "'connector' = 'kafka'"))

	pinned := filepath.Join(t.TempDir(), "orders.avsc")
	harness.Must(t, os.WriteFile(pinned, []byte(printed("", "--as", "avsc")), 0o600))
	s.do(`{"insert":"orders","documents":[{"_id":6,"price":true}]}`)
	preview := s.Launch([]string{"FORMAT=document", "ENCODING=connect", "AVRO_SCHEMA=" + pinned}, "preview", "--limit", "5")
	s.exits(preview.Wait(), 0, `"payload":{"_id":3,"price__string":"free"}`, `"payload":{"_id":6,"_extra":"{\"price\":true}"}`)

	s.exits(s.Command("schema", s.NS("missing")), 1, "has no document")
	s.exits(s.Command("schema", s.NS("orders"), "--as", "xml"), 2, "table, avsc, flink")
}
