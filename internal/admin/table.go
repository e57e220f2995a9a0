package admin

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"tailrace/checkpoint"
)

// WriteTable prints a view for people: a summary, the collections with the most
// urgent first, and then what is wrong. With a limit, it prints only so many collections.
func (v View) WriteTable(out io.Writer, limit int) error {
	if len(v.Workers) == 0 {
		_, err := fmt.Fprintf(out, "Nothing has run under the name %s.\n", v.Name)
		return err
	}
	rows := v.tableRows()
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	heading := "COLLECTION\tSTATE\tOWNER\tRATE\tLAG\tHEADROOM\tSNAPSHOT"
	if v.Applying {
		heading = "TOPIC\tSTATE\tOWNER\tRATE\tLAG\tBACKLOG"
	}
	fmt.Fprintf(table, "%s: %s\n\n%s\n", v.Name, summary(rows), heading)
	shown := rows[:min(len(rows), cmp.Or(limit, len(rows)))]
	for _, row := range shown {
		fmt.Fprintln(table, strings.Join(row.cells(v.Applying), "\t"))
	}
	if hidden := len(rows) - len(shown); hidden > 0 {
		fmt.Fprintf(table, "and %d more\n", hidden)
	}
	for _, note := range v.notes(shown) {
		fmt.Fprintf(table, "\n%s\n", Printable(note))
	}
	return table.Flush()
}

type tableRow struct {
	Collection
	owner string
}

func (v View) tableRows() (rows []tableRow) {
	for _, worker := range v.Workers {
		if worker.State == Down {
			worker.Owner = ""
		}
		for _, collection := range worker.rows() {
			rows = append(rows, tableRow{collection, worker.Owner})
		}
	}
	slices.SortFunc(rows, func(a, b tableRow) int {
		return cmp.Or(cmp.Compare(a.State.rank(), b.State.rank()), strings.Compare(a.Name, b.Name))
	})
	return rows
}

func (r tableRow) cells(applying bool) []string {
	headroom, snapshot := "unknown", "-"
	if r.Headroom != nil {
		headroom = Span(*r.Headroom)
	}
	if r.Copy != nil {
		snapshot = fmt.Sprintf("%d%% (%s of %s)", 100*r.Copy.Rows/max(1, r.Copy.Total), humanize.Comma(r.Copy.Rows), humanize.Comma(r.Copy.Total))
	}
	cells := []string{Printable(r.Name), string(r.State), Printable(cmp.Or(r.owner, "-")), perSecond(r.Rate), Span(r.Lag)}
	if applying {
		return append(cells, snapshot)
	}
	return append(cells, headroom, snapshot)
}

func summary(rows []tableRow) string {
	counts, rate, lag := totals(rows)
	return fmt.Sprintf("%s; %s; greatest lag %s", strings.Join(counts, ", "), perSecond(rate), Span(lag))
}

// totals returns how many rows are in each state, the sum of their rates and their greatest lag.
func totals(rows []tableRow) (parts []string, rate, lag float64) {
	counts := map[State]int{}
	for _, row := range rows {
		counts[row.State]++
		rate += row.Rate
		lag = max(lag, row.Lag)
	}
	for _, state := range states {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	return parts, rate, lag
}

func (v View) notes(rows []tableRow) (notes []string) {
	for _, refusal := range v.Refusals {
		notes = append(notes, refusal.String())
	}
	for _, row := range rows {
		if row.Problem != "" {
			notes = append(notes, fmt.Sprintf("%s is %s: %s", row.Name, strings.TrimSuffix(fmt.Sprintf("%s (%s)", row.State, row.Reason), " ()"), row.Problem))
		}
		if row.DeadLetters.Count > 0 {
			notes = append(notes, row.Name+": "+DescribeDeadLetters(row.DeadLetters))
		}
		if row.Advice != "" {
			notes = append(notes, row.Name+": "+row.Advice)
		}
	}
	for _, worker := range v.Workers {
		if worker.Problem != "" {
			notes = append(notes, fmt.Sprintf("Worker %s is %s: %s", worker.Name, worker.State, worker.Problem))
		}
		if worker.Silent {
			notes = append(notes, fmt.Sprintf("Worker %s: the report of %s is overdue", worker.Name, worker.Owner))
		}
		for _, pattern := range worker.Unmatched {
			notes = append(notes, "No collection matches "+pattern)
		}
		if worker.Advice != "" {
			notes = append(notes, fmt.Sprintf("Worker %s: %s", worker.Name, worker.Advice))
		}
	}
	return notes
}

// DescribeDeadLetters says how many a collection has, and where to look.
func DescribeDeadLetters(letters checkpoint.DeadLetters) string {
	return fmt.Sprintf("%s, the last at %s (%s); `tailrace dead-letters` lists what is in %s",
		english.Plural(int(letters.Count), "dead letter", ""), letters.Last.Format(time.RFC3339), letters.Reason, letters.Topic)
}

func perSecond(rate float64) string { return humanize.Comma(int64(rate+0.5)) + "/s" }

// Span writes seconds in the two largest units that fit.
func Span(seconds float64) string {
	const minute, hour, day = 60, 3600, 86400
	switch whole := int(seconds); {
	case whole < 10:
		return fmt.Sprintf("%.1fs", seconds)
	case whole < minute:
		return fmt.Sprintf("%ds", whole)
	case whole < hour:
		return fmt.Sprintf("%dm%02ds", whole/minute, whole%minute)
	case whole < 2*day:
		return fmt.Sprintf("%dh%02dm", whole/hour, whole%hour/minute)
	default:
		return fmt.Sprintf("%dd%02dh", whole/day, whole%day/hour)
	}
}

// Printable escapes what a terminal would act on, which a collection's name may hold.
func Printable(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}
