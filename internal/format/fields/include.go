package fields

import (
	"fmt"
	"slices"
	"strings"

	"tailrace/internal/setting"
)

// Unlisted stands for the fields that an include list leaves out. FIELDS_UNMASK confirms them by it.
const Unlisted = "*"

// allBut begins the entry of an include list among hidden paths, none of which can
// hold a star. The list follows, with commas. Checkpoints store such entries.
const allBut = Unlisted + " except "

// includeList returns the paths that an entry of Hidden leaves visible, if it stands for all others.
func includeList(entry string) (paths []string, found bool) {
	list, found := strings.CutPrefix(entry, allBut)
	return strings.Split(list, ","), found
}

// included returns the paths of the include list, in order and with _id.
func (s Settings) included() []string {
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(s.Include), "_id"))))
}

func (s Settings) validateInclude() error {
	for _, path := range s.Include {
		if _, err := parseRule(Keep, path); err != nil && !Covers([]string{"_id"}, path) {
			return setting.Invalid("FIELDS_INCLUDE", fmt.Errorf("%q %w", path, err))
		}
	}
	return nil
}

// Inclusion returns the Filter that leaves only the included paths, or nil if there is no such list.
// It comes before that of New. It refuses a shard key that the list would not leave whole.
func (s Settings) Inclusion(shardKey []string) (*Filter, error) {
	if len(s.Include) == 0 {
		return nil, nil
	}
	f := keepingFilter(s.included())
	f.sparesDocument = false
	f.included = s.included()
	for _, name := range shardKey {
		if err := f.CheckKeyField([]byte(name)); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *Filter) checkKeyIncluded(name []byte) error {
	for _, path := range f.included {
		if len(name) >= len(path) && string(name[:len(path)]) == path && (len(name) == len(path) || name[len(path)] == '.') {
			return nil
		}
	}
	return setting.Invalid("FIELDS_INCLUDE", fmt.Errorf("it leaves out the shard key field %q, which keys and resume tokens hold: add it to the list", name))
}

// Includes returns the parts of a path that the include list leaves: itself, some paths inside it, or none.
func (s Settings) Includes(path string) []string {
	if len(s.Include) == 0 || Covers(s.included(), path) {
		return []string{path}
	}
	return slices.DeleteFunc(s.included(), func(inner string) bool { return !Covers([]string{path}, inner) })
}

// Reveals returns what s would publish of some entries of Hidden, apart from the paths that are settled.
func (s Settings) Reveals(hidden, settled []string) (revealed []string) {
	for _, entry := range hidden {
		switch visible, isList := includeList(entry); {
		case !isList:
			revealed = append(revealed, s.Includes(entry)...)
		case slices.Contains(settled, Unlisted):
		case len(s.Include) == 0:
			revealed = append(revealed, entry)
		default:
			revealed = append(revealed, slices.DeleteFunc(s.included(), func(path string) bool { return Covers(visible, path) })...)
		}
	}
	settled = slices.Concat(settled, s.Exclude, s.Mask)
	return slices.DeleteFunc(revealed, func(path string) bool { return Covers(settled, path) })
}

// Confirmation returns the value of FIELDS_UNMASK that confirms some entries of Hidden.
func Confirmation(entries ...string) string {
	paths := slices.Clone(entries)
	for i, entry := range entries {
		if _, isList := includeList(entry); isList {
			paths[i] = Unlisted
		}
	}
	return strings.Join(slices.Compact(paths), ",")
}

// Describe names an entry of Hidden for people.
func Describe(entry string) string {
	if visible, isList := includeList(entry); isList {
		return "fields other than " + strings.Join(visible, ", ")
	}
	return "the field " + entry
}
