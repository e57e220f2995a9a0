package admin

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"tailrace/checkpoint"
)

// Overview has the view of each connector in a checkpoint topic, by name.
type Overview []View

// StoredOverview returns what the checkpoints say of some connectors.
func StoredOverview(states map[string]checkpoint.State, now time.Time) Overview {
	overview := Overview{}
	for _, name := range slices.Sorted(maps.Keys(states)) {
		overview = append(overview, StoredView(name, states[name], now))
	}
	return overview
}

// WriteTable prints a row for each connector. With a limit, it prints only so many.
func (o Overview) WriteTable(out io.Writer, limit int) error {
	if len(o) == 0 {
		_, err := fmt.Fprintln(out, "No connector has run with this checkpoint topic.")
		return err
	}
	if limit == 0 || limit > len(o) {
		limit = len(o)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CONNECTOR\tCOLLECTIONS\tINSTANCES\tRATE\tLAG")
	for _, view := range o[:limit] {
		rows, owners := view.tableRows(), map[string]bool{"": true}
		for _, row := range rows {
			owners[row.owner] = true
		}
		counts, rate, lag := totals(rows)
		if len(counts) == 0 {
			counts = []string{"none"}
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", Printable(view.Name), strings.Join(counts, ", "), len(owners)-1, perSecond(rate), Span(lag))
	}
	if limit < len(o) {
		fmt.Fprintf(table, "and %d more\n", len(o)-limit)
	}
	for _, view := range o[:limit] {
		for _, refusal := range view.Refusals {
			fmt.Fprintf(table, "\n%s\n", Printable(view.Name+": "+refusal.String()))
		}
	}
	return table.Flush()
}
