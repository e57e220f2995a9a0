// Package fields excludes, masks and renames fields in a change event's BSON,
// before any encoding sees it. A hidden field's value survives in no image and
// no delta, whichever path a write reached it by.
package fields

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"tailrace/internal/setting"
)

// Settings name fields by dotted paths.
type Settings struct {
	Include     setting.List   `env:"FIELDS_INCLUDE" example:"status,address.city" help:"The fields to publish, as dotted paths. All others but _id are left out."`
	Exclude     setting.List   `env:"FIELDS_EXCLUDE" example:"password,cards.cvv" help:"Fields to leave out, as dotted paths. Those of a rule are added to the general ones."`
	Mask        setting.List   `env:"FIELDS_MASK" example:"email,cards.number" help:"Fields whose values are replaced by MASK_VALUE, as dotted paths. Those of a rule are added to the general ones."`
	Rename      setting.List   `env:"FIELDS_RENAME" example:"address.zip=postcode" help:"Fields to publish under another name, each as path=name."`
	Unmask      setting.List   `env:"FIELDS_UNMASK" example:"email" help:"Confirms that fields which were masked or left out before may now be published. It overrides no mask."`
	MaskValue   string         `env:"MASK_VALUE" envDefault:"***" help:"The text that replaces a masked value."`
	MaskKey     setting.Secret `env:"MASK_KEY" help:"A key with which masked values become HMAC-SHA-256 hashes, so that equal values can still be joined."`
	MaskKeyFile string         `env:"MASK_KEY_FILE" help:"A file that holds MASK_KEY."`
}

// Validate refuses malformed paths, and paths into _id.
func (s Settings) Validate() error {
	_, err := New(s)
	return cmp.Or(err, s.validateInclude())
}

// Hidden returns the paths that are excluded or masked, and one entry for all that an include list leaves out.
func (s Settings) Hidden() []string {
	hidden := slices.Concat(s.Exclude, s.Mask)
	if len(s.Include) > 0 {
		hidden = append(hidden, allBut+strings.Join(s.included(), ","))
	}
	return hidden
}

// Hides reports whether s hides every field that other hides.
func (s Settings) Hides(other Settings) bool { return len(s.Reveals(other.Hidden(), nil)) == 0 }

// Covers reports whether a path is one of some others, or inside one.
func Covers(parents []string, path string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool { return strings.HasPrefix(path+".", parent+".") })
}

// Action is what happens to a field. Where rules meet, the greatest wins.
type Action uint8

// The actions.
const (
	Keep Action = iota
	Rename
	Mask
	Exclude
)

var variables = [...]string{Rename: "FIELDS_RENAME", Mask: "FIELDS_MASK", Exclude: "FIELDS_EXCLUDE"}

type rule struct {
	path    []string
	action  Action
	newName string
}

func (r rule) String() string { return strings.Join(r.path, ".") }

func (s Settings) rules() (rules []rule, err error) {
	for action, items := range [...]setting.List{Rename: s.Rename, Mask: s.Mask, Exclude: s.Exclude} {
		for _, item := range items {
			parsed, err := parseRule(Action(action), item)
			if err == nil {
				err = s.clash(parsed, rules)
			}
			if err != nil {
				return nil, setting.Invalid(variables[action], fmt.Errorf("%q %w", item, err))
			}
			rules = append(rules, parsed)
		}
	}
	return rules, nil
}

// clash refuses a rule that speaks of a name which an earlier rename gives.
func (s Settings) clash(r rule, earlier []rule) error {
	for _, rename := range earlier {
		switch {
		case rename.action != Rename:
		case r.action == Rename && r.renamed() == rename.renamed():
			return fmt.Errorf("gives the same name as the rename of %s", rename)
		case r.action == Mask && strings.HasPrefix(r.String()+".", rename.renamed()+".") && !s.Hides(Settings{Mask: setting.List{rename.String()}}):
			return fmt.Errorf("has the new name of %s, and would hide nothing; paths use the original names", rename)
		}
	}
	return nil
}

// renamed returns the path that a rename leads to.
func (r rule) renamed() string {
	return strings.Join(append(slices.Clone(r.path[:len(r.path)-1]), r.newName), ".")
}

func parseRule(action Action, path string) (rule, error) {
	r := rule{action: action}
	if action == Rename {
		path, r.newName, _ = strings.Cut(path, "=")
		r.newName = strings.TrimSpace(r.newName)
		if r.newName == "" || strings.Contains(r.newName, ".") {
			return r, errors.New("is not path=name, such as address.zip=postcode")
		}
	}
	r.path = strings.Split(strings.TrimSpace(path), ".")
	switch {
	case slices.ContainsFunc(r.path, isPattern):
		return r, errors.New("is not a dotted path such as address.street; a path passes through arrays by itself, and has no wildcards")
	case punctuated.MatchString(strings.TrimSpace(path)):
		return r, errors.New("is not a dotted path such as cards.number; separate paths with commas, without quotes or brackets")
	case len(r.path) > 2 && r.path[0] == "updateDescription":
		return r, fmt.Errorf("starts at the event; start at the document: %s", strings.Join(r.path[2:], "."))
	case r.path[0] == "_id":
		return r, errors.New("is in _id, which keys and resume tokens hold")
	case len(r.path) > 1 && (r.path[0] == "fullDocument" || r.path[0] == "fullDocumentBeforeChange"):
		return r, fmt.Errorf("starts at the event; start at the document: %s", strings.Join(r.path[1:], "."))
	}
	return r, nil
}

// isPattern spots what people write to mean "every item", which would
// otherwise match nothing and so hide nothing.
func isPattern(part string) bool {
	return part == "" || part == "$" || part != strings.TrimSpace(part) || strings.Contains(part, "*") || strings.HasSuffix(part, "[]")
}

// punctuated spots the quotes that an env file passes on, a list in another notation, and an index in brackets.
var punctuated = regexp.MustCompile(`[";]|^['\[]|'$|\[\d+\]`)
