package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"tailrace/checkpoint"
	"tailrace/internal/admin"
	"tailrace/internal/reconcile"
)

// verdict is what verify prints.
type verdict struct {
	*reconcile.Report
	// OtherSettings says that the bridge last ran with settings that are not this command's.
	OtherSettings bool                   `json:"otherSettings,omitempty"`
	BeforeRepair  *reconcile.Report      `json:"beforeRepair,omitempty"`
	DeadLetters   checkpoint.DeadLetters `json:"deadLetters,omitzero"`
}

type targetVerdict struct {
	*reconcile.Report
	Topic  string `json:"topic,omitempty"` // hides the report's
	Target string `json:"target"`
}

func (v targetVerdict) print(out io.Writer) {
	printReport(out, v.Report, "Target "+v.Target, "source")
}

// conclude prints a verdict, and fails unless it is of equality.
func conclude[Verdict interface{ print(io.Writer) }](out io.Writer, result Verdict, asJSON, equal bool) error {
	if !asJSON {
		result.print(out)
	} else if err := json.NewEncoder(out).Encode(result); err != nil {
		return err
	}
	if !equal {
		return errReported
	}
	return nil
}

func (v verdict) print(out io.Writer) {
	if v.BeforeRepair != nil {
		printReport(out, v.BeforeRepair, "Topic "+v.BeforeRepair.Topic, "collection")
		fmt.Fprintln(out, "After the repair:")
	}
	printReport(out, v.Report, "Topic "+v.Topic, "collection")
	if v.DeadLetters.Count > 0 {
		fmt.Fprintf(out, "The collection has had %s.\n", admin.DescribeDeadLetters(v.DeadLetters))
	}
	if v.Unsettled != "" {
		fmt.Fprintf(out, "These may be changes that are yet to be published, because %s.\n", v.Unsettled)
	}
	if v.OtherSettings && !v.Equal {
		fmt.Fprintln(out, "The bridge last ran with other settings than these, which can make equal data seem to differ.")
	}
}

func printReport(out io.Writer, report *reconcile.Report, compared, with string) {
	relation := "differs from"
	if report.Equal {
		relation = "equals"
	}
	fmt.Fprintf(out, "%s %s %s %s: %d documents, %d missing, %d stale, %d extra.\n",
		compared, relation, with, report.Namespace, report.Documents, report.Missing.Count, report.Stale.Count, report.Extra.Count)
	printKeys(out, "missing", report.Missing)
	printKeys(out, "stale", report.Stale)
	printKeys(out, "extra", report.Extra)
	printKeys(out, "unencodable", report.Unencodable)
}

func printKeys(out io.Writer, kind string, keys reconcile.Keys) {
	for _, key := range keys.First {
		if strings.ContainsFunc(key, unicode.IsControl) { // a plain or foreign key can hold anything
			key = strconv.Quote(key)
		}
		fmt.Fprintf(out, "  %-7s  %.200s\n", kind, key)
	}
	if rest := keys.Count - int64(len(keys.First)); rest > 0 {
		fmt.Fprintf(out, "  %-7s  and %d more\n", kind, rest)
	}
}
