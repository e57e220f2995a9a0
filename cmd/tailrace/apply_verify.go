package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"tailrace/internal/apply"
	"tailrace/internal/config"
	"tailrace/internal/reconcile"
	"tailrace/internal/setting"
	"tailrace/internal/source"
)

// verifyTarget needs the two clusters, and no Kafka.
func verifyTarget(ctx context.Context, request verifyRequest, out io.Writer) error {
	settings, err := load(func(c config.Config) error {
		if c.Mongo == (source.Settings{}) {
			return setting.Blame("MONGO_URI", errors.New("required: the source with which to compare the target"))
		}
		if request.repair {
			return setting.Blame("APPLY_URI", fmt.Errorf("--repair mends a topic, not a target: run `tailrace snapshot %s` at the source", request.namespace))
		}
		return nil
	})
	if err != nil {
		return err
	}
	from, err := connectMongo(settings)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := connectTarget(settings)
	if err != nil {
		return err
	}
	defer to.Close()

	verifier := &apply.Verifier{Source: from, Target: to, Namespace: request.namespace, Rename: settings.Apply.Rename, Patience: 5 * time.Second}
	ctx, done := context.WithCancel(ctx)
	defer done()
	go showProgress(ctx, "verifying", verifier.Progress)
	report, err := verifier.Verify(ctx)
	if err != nil {
		return err
	}
	result := targetVerdict{Report: report, Target: settings.Apply.Rename.Of(request.namespace).String()}
	if request.asJSON {
		err = json.NewEncoder(out).Encode(result)
	} else {
		result.print(out)
	}
	if err == nil && !report.Equal {
		return errReported
	}
	return err
}

type targetVerdict struct {
	*reconcile.Report
	Topic  string `json:"topic,omitempty"` // hides the report's
	Target string `json:"target"`
}

func (v targetVerdict) print(out io.Writer) {
	relation := "differs from"
	if v.Equal {
		relation = "equals"
	}
	fmt.Fprintf(out, "Target %s %s source %s: %d documents, %d missing, %d stale, %d extra.\n",
		v.Target, relation, v.Namespace, v.Documents, v.Missing.Count, v.Stale.Count, v.Extra.Count)
	printKeys(out, "missing", v.Missing)
	printKeys(out, "stale", v.Stale)
	printKeys(out, "extra", v.Extra)
}
