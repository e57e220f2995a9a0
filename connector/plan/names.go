package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tailrace/internal/change"
)

// Workers' names and the plan's hash are stored, and the names are part of
// transactional ids. The texts that are hashed here are therefore a format, which
// must stay as it is for settings that a release has had, whatever the Go names become.

func scopeName(scope change.Namespace) string {
	switch {
	case scope.Database == "":
		return "*.*"
	case scope.Collection == "":
		return scope.Database + ".*"
	}
	return scope.String()
}

// suffix tells apart the workers that share a scope.
func (c Class) suffix() string {
	return digest(fmt.Sprintf("connector.class{pipeline:%q, fullDocument:%q, before:%t, keyOnly:%t, copyOnly:%t}",
		string(c.Pipeline), string(c.FullDocument), c.Before, c.KeyOnly, c.SnapshotOnly))[:6]
}

func (p *Plan) hash() string {
	s := p.Settings
	var lines []string
	add := func(line string) { lines = append(lines, fmt.Sprintf("%q", line)) }
	add(fmt.Sprintf("%s %s %s%s%s%s", list(p.UnitNames()), sortedList(s.Watch), sortedList(s.Exclude), s.Audit(), s.Delivery, s.OnHistoryLost))
	for _, profile := range s.Profiles {
		for _, name := range slices.Sorted(maps.Keys(profile.Variables)) {
			add(name + "=" + profile.Variables[name])
		}
		var rules []string
		for _, rule := range profile.Rules {
			rules = append(rules, "{"+rule.Name+" "+rule.Match.String()+"}")
		}
		add(list(rules))
	}
	return digest("[]string{" + strings.Join(lines, ", ") + "}")[:16]
}

func list(items []string) string { return "[" + strings.Join(items, " ") + "]" }

func sortedList(patterns change.Patterns) string {
	return list(slices.Sorted(strings.SplitSeq(patterns.String(), ",")))
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
