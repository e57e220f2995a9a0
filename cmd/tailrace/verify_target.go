package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"tailrace/internal/apply"
	"tailrace/internal/config"
	"tailrace/internal/mongodb"
	"tailrace/internal/reconcile"
	"tailrace/internal/setting"
)

// verifyTarget needs the two clusters, and no Kafka.
func verifyTarget(ctx context.Context, request verifyRequest, out io.Writer) error {
	settings, err := load(func(c config.Config) error {
		if c.Mongo == (mongodb.Settings{}) {
			return setting.Invalid("MONGO_URI", errors.New("required: the source with which to compare the target"))
		}
		if request.repair {
			return setting.Invalid("APPLY_URI", fmt.Errorf("--repair fixes a topic, not a target: run `tailrace snapshot %s` at the source", request.namespace.ShellWord()))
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

	if err := cmp.Or(from.Inspect(ctx), apply.InspectTarget(ctx, to)); err != nil {
		return err
	}

	target := settings.Apply.Rename.Of(request.namespace)
	verifier := &reconcile.TargetVerifier{Source: from, Target: to, Namespace: request.namespace, TargetNamespace: target, Timeout: 5 * time.Second}
	stop := startProgress(ctx, "verifying", verifier.Progress)
	report, err := verifier.Verify(ctx)
	stop()
	if err != nil {
		return err
	}
	return conclude(out, targetVerdict{Report: report, Target: target.String()}, request.asJSON, report.Equal)
}
