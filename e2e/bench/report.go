package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// result is one trial's figures. Zero means not measured.
type result struct {
	contender contender
	rate      float64         // events a second
	cpu       time.Duration   // for each event
	mongodCPU time.Duration   // likewise
	peak      int64           // bytes
	stored    float64         // bytes on the broker for each record
	text      string          // in place of a rate
	delays    []time.Duration // that the text sums up
}

func (r result) String() string {
	return strings.Join(strings.Fields(cmp.Or(r.text, whole(r.rate)+"/s")+" "+microseconds(r.cpu)+" "+ratio("(mongod %.1f µs)", float64(r.mongodCPU), float64(time.Microsecond))+" "+mebibytes(r.peak)+" "+storedBytes(r.stored)), " ")
}

type section struct {
	workload
	results []result
}

// fastest returns the highest rate among some of the contenders, or 0.
func (s section) fastest(among func(contender) bool) (rate float64) {
	for _, r := range s.results {
		if among(r.contender) {
			rate = max(rate, r.rate)
		}
	}
	return rate
}

func isPeer(c contender) bool { return c.peer }

// isCeiling reports whether a contender shows what MongoDB alone can do.
func isCeiling(c contender) bool { return c.is(bareCursor) || c.name == bareWriterName }

func (c contender) is(other contender) bool { return c.name == other.name }

type report struct {
	preamble string
	sections []section
}

func (r report) markdown() string {
	var rates, others [][]string
	for _, s := range r.sections {
		title := s.title
		for _, got := range s.results {
			if s.measure != nil {
				others = append(others, []string{title, got.contender.name, got.text, mebibytes(got.peak), storedBytes(got.stored)})
			} else {
				rates = append(rates, []string{
					title, got.contender.name, cmp.Or(got.text, whole(got.rate)),
					ratio("%.1f×", got.rate, s.fastest(isPeer)),
					ratio("%.0f%%", 100*got.rate, s.fastest(isCeiling)),
					ratio("%.0f%%", 100*got.rate, s.fastest(tailrace.is)),
					microseconds(got.cpu), microseconds(got.mongodCPU), mebibytes(got.peak), storedBytes(got.stored),
				})
			}
			title = ""
		}
	}
	return r.preamble + "\n" +
		table(rates, "Workload", "Contender", "Events a second", "Against the faster peer", "Of the bare cursor or writer", "Of default Tailrace", "CPU an event", "mongod's CPU an event", "Peak memory", "On the broker") +
		table(others, "Workload", "Contender", "Result", "Peak memory", "On the broker")
}

func table(rows [][]string, headings ...string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("\n")
	for _, row := range slices.Concat([][]string{headings, slices.Repeat([]string{"---"}, len(headings))}, rows) {
		text.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
	return text.String()
}

// ratio is empty where either side was not measured.
func ratio(format string, a, b float64) string {
	if a == 0 || b == 0 {
		return ""
	}
	return fmt.Sprintf(format, a/b)
}

func whole(n float64) string { return humanize.Comma(int64(math.Round(n))) }

func microseconds(d time.Duration) string {
	return ratio("%.1f µs", float64(d), float64(time.Microsecond))
}

func storedBytes(each float64) string { return ratio("%.0f B", each, 1) }

func mebibytes(bytes int64) string { return ratio("%.0f MiB", float64(bytes), 1<<20) }
