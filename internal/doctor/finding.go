package doctor

import (
	"fmt"
	"strings"
)

// Level says what a finding means for the bridge.
type Level string

// The levels.
const (
	OK        Level = "ok"
	Warning   Level = "warning"   // it runs, at a risk or a cost
	Fault     Level = "fault"     // it does not run, or a collection will be parked
	Unchecked Level = "unchecked" // the check could not be made
)

// Finding is one result of a check.
type Finding struct {
	Area    string `json:"area"`
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"` // unless the message has it
}

// findings is what one check has to say.
type findings []Finding

func ok(message string) findings { return findings{{Level: OK, Message: message}} }

func found(level Level, message, remedy string) findings {
	return findings{{Level: level, Message: message, Remedy: remedy}}
}

func unchecked(cause error) findings { return found(Unchecked, cause.Error(), "") }

// about adds one finding for all of some subjects, if there are any. The message has a %s for them.
func (f *findings) about(subjects []string, level Level, message string, remedy func(first string) string) {
	if len(subjects) > 0 {
		*f = append(*f, found(level, strings.Replace(message, "%s", some(subjects), 1), remedy(subjects[0]))...)
	}
}

// or returns the findings, or else that all is well.
func (f findings) or(well string) findings {
	if len(f) == 0 {
		return ok(well)
	}
	return f
}

func always(remedy string) func(string) string { return func(string) string { return remedy } }

// some keeps a finding readable with a thousand collections.
func some(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
