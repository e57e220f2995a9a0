package migrate

import (
	"fmt"
	"strings"
	"testing"
)

func withPipeline(layout, item string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(item, i)
	}
	return mk + "database=\n" + `pipeline=[{"$match":` + fmt.Sprintf(layout, strings.Join(items, ",")) + "}]\n"
}

// Allocations stand in for time, which a test cannot measure on a busy machine.
func TestWorkIsLinearInTheNamesOfAPipeline(t *testing.T) {
	for layout, item := range map[string]string{
		`{"ns.coll":{"$in":[%s]}}`:                           `"c%d"`,
		`{"ns.coll":{"$nin":[%s]}}`:                          `"c%d"`,
		`{"ns.db":{"$in":[%s]},"operationType":"insert"}`:    `"d%d"`,
		`{"ns":{"$in":[%s]}}`:                                `{"db":"shop","coll":"c%d"}`,
		`{"ns.coll":{"$regex":"^(%s)$"},"fullDocument.a":1}`: `c%d|`,
	} {
		allocations := func(count int) float64 {
			options := strings.ReplaceAll(strings.ReplaceAll(withPipeline(layout, item, count), "|,", "|"), "|)", ")")
			return testing.AllocsPerRun(1, func() { mustTranslate(t, options) })
		}
		if few, many := allocations(100), allocations(400); many > 6*few {
			t.Errorf("%s: 100 names take %.0f allocations, and 400 take %.0f", layout, few, many)
		}
	}
}

func TestOversizePipelineIsRefusedByItsLimit(t *testing.T) {
	for want, options := range map[string]string{
		"128 KiB":         withPipeline(`{"ns.coll":{"$in":[%s]}}`, `"c%d"`, 20_000),
		"1,024 tests":     withPipeline(`{"$or":[%s]}`, `{"ns.coll":"c%d"}`, 1025),
		"128 expressions": withPipeline(`{"ns.coll":{"$in":[%s]}}`, `/^c%d_/`, 129),
	} {
		if _, err := translateText(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want the limit of %s, got %.200v", want, err)
		}
	}
}
