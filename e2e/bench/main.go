// Bench measures Tailrace against the Kafka Connect connectors and a bare
// cursor. All contenders meet the same servers and the same data in one run,
// so the ratios are what carries to another machine. It needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type flags struct {
	workloads, contenders []string
	settings              []string
	scale                 float64
	rounds                int
	brokers, shards       int
	partitions            int
	delay                 time.Duration
	mongoKafka, svg       string
	baseline              string
}

func main() {
	log.SetFlags(log.Ltime)
	if err := run(parseFlags()); err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (f flags) {
	var contenderNames []string
	for _, w := range slices.Concat(workloads, wide) {
		for _, c := range w.contenders {
			if !slices.Contains(contenderNames, c.name) {
				contenderNames = append(contenderNames, c.name)
			}
		}
	}
	pick("workloads", names(slices.Concat(workloads, wide)), &f.workloads)
	f.workloads = names(workloads)
	flag.BoolFunc("wide", "runs the workloads that the default leaves out, in its place", func(string) error {
		f.workloads = names(wide)
		return nil
	})
	pick("contenders", contenderNames, &f.contenders)
	flag.Func("set", "a further `NAME=value` for Tailrace, without the prefix; may be repeated", func(setting string) error {
		f.settings = append(f.settings, setting)
		return nil
	})
	flag.Float64Var(&f.scale, "scale", 1, "multiplies the number of events")
	flag.IntVar(&f.rounds, "rounds", 2, "how often each backlog is drained; the best round counts")
	flag.IntVar(&f.brokers, "brokers", 1, "Kafka brokers, each with a replica of every partition")
	flag.IntVar(&f.partitions, "partitions", 4, "of each topic, or one where there are over 100 topics")
	flag.IntVar(&f.shards, "shards", 0, "spreads each collection over so many shards by a hashed _id")
	flag.DurationVar(&f.delay, "delay", 0, "is added to each of a contender's round trips to either server")
	flag.StringVar(&f.mongoKafka, "mongo-kafka", "", "a `folder` with the jars of MongoDB's Kafka connector")
	flag.StringVar(&f.baseline, "baseline", "", "another build of Tailrace, whose `binary` drains in turn with this one")
	flag.StringVar(&f.svg, "svg", "", "draws the rates into this `file`")
	flag.Parse()
	return f
}

func names(workloads []workload) (names []string) {
	for _, w := range workloads {
		names = append(names, w.name)
	}
	return names
}

// pick declares a flag that narrows a list of names.
func pick(name string, all []string, picked *[]string) {
	*picked = all
	flag.Func(name, "all, or a `list` out of "+strings.Join(all, ", "), func(list string) error {
		*picked = strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
		if slices.Contains(*picked, "all") {
			*picked = all
		}
		for _, item := range *picked {
			if !slices.Contains(all, item) {
				return fmt.Errorf("there is no %q", item)
			}
		}
		return nil
	})
}

func run(f flags) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := &bench{flags: f}
	defer b.close()
	if err := b.open(ctx); err != nil {
		return err
	}
	var (
		report   = report{preamble: b.describe(ctx)}
		failures []error
	)
	for _, w := range slices.Concat(workloads, wide) {
		if slices.Contains(f.workloads, w.name) && ctx.Err() == nil {
			results, err := b.compare(ctx, w)
			report.sections = append(report.sections, section{w, results})
			failures = append(failures, err)
		}
	}
	fmt.Print(report.markdown())
	if f.svg != "" {
		failures = append(failures, os.WriteFile(f.svg, []byte(report.svg()), 0o644))
	}
	return errors.Join(failures...)
}

// compare takes the contenders in turn, round after round, so that a slow spell
// of the machine does not fall on one of them. The first round warms the JVMs.
func (b *bench) compare(ctx context.Context, w workload) ([]result, error) {
	field := slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool {
		return !slices.Contains(b.contenders, c.name) || strings.HasPrefix(c.name, mongoKafkaName) && b.mongoKafka == ""
	})
	if b.baseline != "" {
		field = withBaseline(field, b.baseline)
	}
	if len(field) == 0 {
		return nil, nil
	}
	if err := b.load(ctx, w.data); err != nil {
		return nil, fmt.Errorf("%s: load the data: %w", w.name, err)
	}
	rounds, measure := max(1, w.data.rounds), w.measure
	if measure == nil {
		rounds = max(1, b.rounds)
		measure = drainRate
	}
	if w.measure == nil && !b.warm {
		// The broker's compiler takes a core through the first backlogs, whoever sends them.
		for range 4 {
			_, _ = b.try(ctx, field[0], measure) // a failure comes again below
		}
		b.warm = true
	}
	best, failures := make([]result, len(field)), []error(nil)
	for round := range rounds {
		for i, c := range field {
			if c.peer && rounds == 1 && b.workers[c.name] == nil {
				_, _ = b.try(ctx, c, measure) // no first round will warm its JVM
			}
			got, err := b.try(ctx, c, measure)
			if err != nil {
				failures = append(failures, fmt.Errorf("%s, %s: %w", w.name, c.name, err))
				got = result{text: "failed"}
			}
			got.contender = c
			log.Printf("%s, %s: %s", w.name, c.name, got)
			if round > 1 && got.delays != nil {
				got.delays = append(got.delays, best[i].delays...)
				got.text = percentiles(got.delays)
			}
			if round == 0 || got.rate > best[i].rate || got.delays != nil {
				best[i] = got
			}
		}
	}
	return best, errors.Join(failures...)
}
