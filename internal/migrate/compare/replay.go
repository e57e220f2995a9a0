package compare

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"tailrace/connector/plan"
	"tailrace/connector/preview"
	"tailrace/internal/broker"
	"tailrace/internal/change"
	"tailrace/internal/config"
	"tailrace/internal/format"
	"tailrace/internal/setting"
)

// What is kept of Tailrace's records. A busier stretch is halved until it fits.
const (
	mostRecords = 20_000
	mostBytes   = 64 << 20
)

var errTooBusy = errors.New("one second of changes gives more than 20,000 records or 64 MiB: try at a quieter time")

// replayRecent returns the records of the changes since a time, or since a later one, in order.
func (c *Check) replayRecent(ctx context.Context, from time.Time) (_ []*replayed, _ time.Time, end change.Position, err error) {
	for {
		ours, end, err := c.replay(ctx, from)
		half := (time.Since(from) / 2).Truncate(time.Second)
		if !errors.Is(err, errTooBusy) || half == 0 {
			slices.SortStableFunc(ours, func(a, b *replayed) int { return strings.Compare(string(a.position), string(b.position)) })
			return ours, from, end, err
		}
		from = from.Add(half)
	}
}

func (c *Check) replay(ctx context.Context, from time.Time) (ours []*replayed, end change.Position, err error) {
	settings := c.Settings
	settings.Profiles = slices.Clone(settings.Profiles)
	for i := range settings.Profiles {
		settings.Profiles[i].Format.Positions = true
	}
	size := 0
	end, err = preview.Since(ctx, from, settings, c.Source, c.Log, func(record preview.Record) error {
		at := slices.IndexFunc(record.Headers, func(h broker.Header) bool { return h.Key == format.HeaderPosition })
		if at < 0 || header(record, format.HeaderReason) != "" { // a transaction's record, or a dead letter
			return nil
		}
		content := Content{record.Key, record.Value, slices.Delete(slices.Clone(record.Headers), at, at+1)}
		ours = append(ours, &replayed{Content: content.lasting(), topic: record.Topic, position: change.Position(record.Headers[at].Value)})
		size += len(record.Key) + len(record.Value)
		if len(ours) > mostRecords || size > mostBytes {
			return errTooBusy
		}
		return nil
	})
	return ours, end, err
}

// outdatedUpdates returns the updates up to a position whose documents are looked up, and
// have changed again. It reads keys alone, and past any pipeline that would hide a change.
func (c *Check) outdatedUpdates(ctx context.Context, from time.Time, end change.Position) (map[change.Position]bool, error) {
	outdated := map[change.Position]bool{}
	if !slices.ContainsFunc(c.Settings.Profiles, looksUp) {
		return outdated, nil
	}
	loaded, err := config.Load([]string{setting.Prefix + "WATCH=" + c.Settings.Watch.String(), setting.Prefix + "FORMAT=key", setting.Prefix + "KEY=namespace-id"})
	if err != nil {
		return nil, err
	}
	keys := c.Settings
	keys.Profiles = loaded.Connector.Profiles
	latest, seed := map[string]map[uint64]change.Position{}, maphash.MakeSeed() // by collection and key
	_, err = preview.Since(ctx, from, keys, c.Source, c.Log, func(record preview.Record) error {
		name, op := header(record, format.HeaderNamespace), change.Op(header(record, format.HeaderOp))
		position, key := change.Position(header(record, format.HeaderPosition)), maphash.Bytes(seed, record.Key)
		if !op.OnDocument() {
			for _, update := range latest[name] {
				outdated[update] = true
			}
		} else if update, found := latest[name][key]; found {
			outdated[update] = true
			delete(latest[name], key)
		}
		if namespace, _ := change.ParseNamespace(name); op == change.Update && position <= end && looksUp(*c.Settings.For(namespace)) {
			if latest[name] == nil {
				latest[name] = map[uint64]change.Position{}
			}
			latest[name][key] = position
		}
		return nil
	})
	return outdated, err
}

func looksUp(p plan.Profile) bool {
	return p.FullDocument.LooksUp() && !slices.Contains(p.Format.Skip, change.Update)
}

func header(record preview.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}
