// Package setting holds the value types from which other packages declare
// their settings. Each reads text as people type it (stray spaces, any letter
// case, a trailing comma) and, when it cannot, says which values it takes.
package setting

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Prefix starts the name of every variable.
const Prefix = "TAILRACE_"

// Error is a fault that only a change of settings can fix. A command that
// ends with one exits 2.
type Error struct {
	Variable string // without Prefix
	Err      error
}

// Invalid returns an Error for the value of a variable, given without Prefix.
func Invalid(variable string, err error) error {
	return &Error{Variable: variable, Err: err}
}

func (e *Error) Error() string { return Prefix + e.Variable + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Choose stores the one of choices that text names. It is the body of an
// enumeration's UnmarshalText.
func Choose[T ~string](into *T, text []byte, choices ...T) error {
	typed := T(strings.ReplaceAll(strings.ToLower(strings.Trim(string(text), ", \t\r\n")), "_", "-"))
	if slices.Contains(choices, typed) {
		*into = typed
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return &ChoiceError{Typed: string(text), Choices: names}
}

// ChoiceError refuses a text that names none of a setting's choices.
type ChoiceError struct {
	Typed   string
	Choices []string
}

func (e *ChoiceError) Error() string {
	return fmt.Sprintf("%q is not one of %s", e.Typed, strings.Join(e.Choices, ", "))
}

// Bool is a switch.
type Bool bool

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bool) UnmarshalText(text []byte) error {
	var word string
	if err := Choose(&word, text, "true", "false", "yes", "no", "on", "off", "1", "0"); err != nil {
		return err
	}
	*b = word == "true" || word == "yes" || word == "on" || word == "1"
	return nil
}

// List is items between commas or line breaks, without empty or repeated ones.
type List []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *List) UnmarshalText(text []byte) error {
	*l = nil
	seen := map[string]bool{"": true}
	for item := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if !seen[item] {
			seen[item] = true
			*l = append(*l, item)
		}
	}
	return nil
}

// Count is a whole number that is not negative.
type Count int

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Count) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(strings.Trim(string(text), ", \t\r\n"), 10, 31)
	if err != nil {
		return fmt.Errorf("%q is not a whole number such as 3", text)
	}
	*c = Count(number)
	return nil
}

// Bytes is a size such as 64MiB or "32 mb".
type Bytes int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(strings.Trim(string(text), ", \t\r\n"))
	if err != nil || size > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 64MiB or 500KB", text)
	}
	*b = Bytes(size)
	return nil
}

func (b Bytes) String() string { return humanize.IBytes(uint64(b)) }

// Duration is a time such as 5s or "500 ms".
type Duration time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	length, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(strings.Trim(string(text), ", \t\r\n")), "")))
	if err != nil || length < 0 {
		return fmt.Errorf("%q is not a time with its unit, such as 5s or 500ms", text)
	}
	*d = Duration(length)
	return nil
}

// IsError reports whether only a change of settings can fix err.
func IsError(err error) bool {
	_, is := errors.AsType[*Error](err)
	return is
}
