package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"tailrace/internal/admin"
	"tailrace/internal/config"
	"tailrace/internal/doctor"
)

func init() { commands = append(commands, newDoctor) }

func newDoctor() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check MongoDB and Kafka, and say how to fix what is wrong",
		Long: `Check MongoDB and Kafka against the settings of tailrace run. It changes
nothing, and ends within 10 s even when a server is down.

It exits 1 on a fault, 2 for bad settings, and 0 otherwise: warnings, and checks
that could not be made, do not fail it.`,
		Example: `  tailrace doctor --config tailrace.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			findings, err := examine(command.Context())
			if err != nil {
				return err
			}
			return printFindings(command.OutOrStdout(), findings, asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func examine(ctx context.Context) ([]doctor.Finding, error) {
	settings, err := load(config.Config.ForRun)
	if err != nil {
		return nil, err
	}
	mongo, err := connectMongo(settings)
	if err != nil {
		return nil, err
	}
	defer mongo.Close()
	kafka, err := connectKafka(settings)
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	return doctor.Examine(ctx, settings.Connector, mongo, kafka, len(settings.Kafka.Brokers)), nil
}

type doctorReport struct {
	Faults    int              `json:"faults"`
	Warnings  int              `json:"warnings"`
	Unchecked int              `json:"unchecked"`
	Findings  []doctor.Finding `json:"findings"`
}

func printFindings(out io.Writer, findings []doctor.Finding, asJSON bool) (err error) {
	counts := map[doctor.Level]int{}
	for _, finding := range findings {
		counts[finding.Level]++
	}
	report := doctorReport{counts[doctor.Fault], counts[doctor.Warning], counts[doctor.Unchecked], findings}
	if asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		err = report.print(out)
	}
	if err == nil && report.Faults > 0 {
		return errReported
	}
	return err
}

func (r doctorReport) print(out io.Writer) error {
	titles := map[string]string{"mongodb": "MongoDB", "kafka": "\nKafka"}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, finding := range r.Findings {
		if i == 0 || finding.Area != r.Findings[i-1].Area {
			fmt.Fprintln(table, titles[finding.Area])
		}
		level := string(finding.Level)
		if finding.Level == doctor.Fault {
			level = strings.ToUpper(level)
		}
		fmt.Fprintf(table, "  %-9s\t%-16s\t%s\n", level, finding.Check, admin.Printable(finding.Message))
		if finding.Remedy != "" {
			fmt.Fprintf(table, "\t\tremedy: %s\n", admin.Printable(finding.Remedy))
		}
	}
	fmt.Fprintf(table, "\nFaults: %d. Warnings: %d. Could not check: %d.\n", r.Faults, r.Warnings, r.Unchecked)
	return table.Flush()
}
