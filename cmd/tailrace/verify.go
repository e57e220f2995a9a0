package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"tailrace/checkpoint"
	"tailrace/connector"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/format"
	"tailrace/internal/reconcile"
	"tailrace/internal/setting"
)

func init() { commands = append(commands, newVerify) }

// verifyRequest is the command line of verify.
type verifyRequest struct {
	namespace      change.Namespace
	repair, asJSON bool
}

func newVerify() *cobra.Command {
	var request verifyRequest
	command := &cobra.Command{
		Use:   "verify NAMESPACE",
		Short: "Compare a document topic with its collection",
		Long: `Compare a topic in the document format with its collection, while writes go on,
and print the counts and the first missing, stale and extra keys. Give it the
bridge's settings: it encodes each document as the bridge would.
With TAILRACE_APPLY_URI it compares the target with the source instead.

It exits 0 when the two are equal, 1 when they are not or the comparison fails,
and 2 when the settings allow none.`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), namespaces),
		RunE: func(command *cobra.Command, arguments []string) error {
			request.namespace, _ = change.ParseNamespace(arguments[0])
			if applying() {
				return verifyTarget(command.Context(), request, command.OutOrStdout())
			}
			return patiently(command.Context(), func(ctx context.Context) error {
				return verifyTopic(ctx, request, command.OutOrStdout())
			})
		},
	}
	command.Flags().BoolVar(&request.repair, "repair", false, "have the running bridge mend the differences, then compare again")
	command.Flags().BoolVar(&request.asJSON, "json", false, "print one JSON object")
	return command
}

// verdict is what verify prints.
type verdict struct {
	*reconcile.Report
	// OtherSettings says that the bridge last ran with settings that are not this command's.
	OtherSettings bool              `json:"otherSettings,omitempty"`
	BeforeRepair  *reconcile.Report `json:"beforeRepair,omitempty"`
}

func verifyTopic(ctx context.Context, request verifyRequest, out io.Writer) error {
	settings, err := load(config.Config.ForRun)
	if err != nil {
		return err
	}
	mongo, err := connectMongo(settings)
	if err != nil {
		return err
	}
	defer mongo.Close()
	kafka, err := connectKafka(settings)
	if err != nil {
		return err
	}
	defer kafka.Close()

	v := &verification{settings: settings.Connector, kafka: kafka, checkpoints: connector.NewCheckpoints(settings.Connector, kafka),
		collection: reconcile.Collection{Reader: mongo.As("tailrace verify"), Namespace: request.namespace}}
	result, err := v.compare(ctx)
	if err == nil && request.repair && !result.Equal {
		result, err = v.repair(ctx, result)
	}
	if err != nil {
		return err
	}
	if request.asJSON {
		err = json.NewEncoder(out).Encode(result)
	} else {
		result.print(out)
	}
	if err == nil && !result.Equal {
		return errReported
	}
	return err
}

type verification struct {
	settings    connector.Settings
	kafka       *broker.Client
	checkpoints *connector.Checkpoints
	collection  reconcile.Collection
}

func (v *verification) compare(ctx context.Context) (result verdict, err error) {
	name, reader := v.collection.Namespace, v.collection.Reader
	profile := v.settings.For(name)
	switch {
	case !v.settings.Selector().Match(name):
		return result, setting.Blame("WATCH", fmt.Errorf("%s is not watched, so it has no topic to compare", name))
	case !profile.Format.Traits().Folds:
		return result, setting.Blame("FORMAT", fmt.Errorf("%s is published in the %s format, and only a topic in the document format "+
			"equals its collection and can be compared", name, profile.Format.Format))
	}
	plan, err := connector.Preflight(ctx, v.settings, reader)
	if err != nil {
		return result, err
	}
	state, err := v.awaitCopy(ctx)
	if err != nil {
		return result, err
	}
	record := state.Collections[name]
	counts, err := v.kafka.PartitionCounts(ctx)
	if err != nil {
		return result, err
	}
	if counts[record.Topic] == 0 {
		return result, fmt.Errorf("%s has no topic to compare: %s has been deleted, or the Kafka user may not describe it", name, record.Topic)
	}
	if v.collection.Info, err = reader.Describe(ctx, name); err != nil {
		return result, err
	}
	if v.collection.Info.HiddenKey && profile.Format.Key == format.KeyDocumentKey {
		return result, fmt.Errorf(`the keys of %s hold its shard key: grant the MongoDB user find on {db: "config", collection: "collections"}`, name)
	}
	v.collection.Pipeline, v.collection.Format = profile.Pipeline, profile.Format
	verifier := &reconcile.Verifier{Collection: v.collection, Bridge: v.bridge(), Kafka: v.kafka,
		Topic: record.Topic, Partitions: record.Partitions[record.Topic], Budget: int64(v.settings.Buffer)}

	defer startProgress(ctx, "verifying", verifier.Progress)()
	result.Report, err = verifier.Verify(ctx)
	result.OtherSettings = state.Plan.Hash != plan.Hash
	return result, err
}

func (v *verification) bridge() reconcile.Bridge {
	return reconcile.Bridge{Store: v.checkpoints.Store, Namespace: v.collection.Namespace}
}

// awaitCopy returns the state once a copy under way has ended, since every key
// that it has yet to reach would only be found to be in flight.
func (v *verification) awaitCopy(ctx context.Context) (checkpoint.State, error) {
	name := v.collection.Namespace
	state, err := v.checkpoints.Read(ctx)
	switch record := state.Collections[name]; {
	case err != nil:
	case record.Partitions[record.Topic] == 0 && record.Parked != nil:
		err = fmt.Errorf("%s has no topic to compare, and is parked: %s", name, record.Parked.Message)
	case record.Partitions[record.Topic] == 0:
		err = fmt.Errorf("%s has no topic to compare: the bridge %s has never published it", name, v.settings.Name)
	case record.Copy != nil || record.Purge != nil:
		slog.Info("waiting for the bridge, which is "+record.Condition(), "ns", name.String())
		_, err = v.bridge().AwaitDuties(ctx) // a hindrance is met again, and reported, with the differences
	}
	return state, err
}

// repair asks nothing of a bridge that cannot answer: the request would be carried out at some later time, unseen.
func (v *verification) repair(ctx context.Context, found verdict) (verdict, error) {
	if found.Unsettled != "" {
		slog.Error("nothing is repaired, because " + found.Unsettled)
		return found, nil
	}
	request := found.Repair()
	if found.OtherSettings { // under the bridge's own settings, keys that seem extra may be live
		request = checkpoint.Request{Kind: checkpoint.Snapshot, Namespace: request.Namespace}
	}
	slog.Info("asking the bridge for a "+string(request.Kind), "ns", request.Namespace.String(), "differences", found.Differences())
	ids, err := v.checkpoints.Ask(ctx, request)
	if err != nil {
		return found, err
	}
	if err := awaitDuties(ctx, v.checkpoints, request.Namespace, ids[0]); err != nil {
		return found, err
	}
	again, err := v.compare(ctx)
	again.BeforeRepair = found.Report
	return again, err
}

func (v verdict) print(out io.Writer) {
	if v.BeforeRepair != nil {
		printReport(out, v.BeforeRepair)
		fmt.Fprintln(out, "After the repair:")
	}
	printReport(out, v.Report)
	if v.Unsettled != "" {
		fmt.Fprintf(out, "These may be changes that are yet to be published, because %s.\n", v.Unsettled)
	}
	if v.OtherSettings && !v.Equal {
		fmt.Fprintln(out, "The bridge last ran with other settings than these, which can make equal data seem to differ.")
	}
}

func printReport(out io.Writer, report *reconcile.Report) {
	relation := "differs from"
	if report.Equal {
		relation = "equals"
	}
	fmt.Fprintf(out, "Topic %s %s collection %s: %d documents, %d missing, %d stale, %d extra.\n",
		report.Topic, relation, report.Namespace, report.Documents, report.Missing.Count, report.Stale.Count, report.Extra.Count)
	printKeys(out, "missing", report.Missing)
	printKeys(out, "stale", report.Stale)
	printKeys(out, "extra", report.Extra)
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
