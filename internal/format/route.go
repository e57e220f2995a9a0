package format

import (
	"regexp"

	"tailrace/internal/change"
)

// documentVariable is a field in a topic's template.
var documentVariable = regexp.MustCompile(`\{ *doc\.([^{}]*)\}`)

// IsRouted reports whether a topic's template takes a part from the document.
func IsRouted(template string) bool { return documentVariable.MatchString(template) }

// keptNames is how many topics' names a route remembers.
const keptNames = 8192

// route names a record's topic after fields of its document.
type route struct {
	texts  []string // before each field, and after the last
	fields []field
	names  map[string]string // those found legal, which spares an event the allocation
}

// newRoute returns the route of a template in which variable marks the fields.
// field is given the text that the variable's group has matched.
func newRoute(template string, variable *regexp.Regexp, field func(string) field) *route {
	r := &route{texts: variable.Split(template, -1), names: map[string]string{}}
	for _, match := range variable.FindAllStringSubmatch(template, -1) {
		r.fields = append(r.fields, field(match[1]))
	}
	return r
}

func documentRoute(template string) *route {
	return newRoute(template, documentVariable, func(path string) field { return newField(path, "TOPIC") })
}

// topic returns the name that an image gives, or a FieldError.
func (r *route) topic(out *Output, event *change.Event, from image) (string, error) {
	if len(r.fields) == 0 {
		return r.texts[0], nil
	}
	out.inner = append(out.inner[:0], r.texts[0]...)
	for i, f := range r.fields {
		text, _ := bareText(out, f.in(from))
		if len(text) == 0 {
			return "", f.fault(event, "is missing, empty or not a string, a number, an ObjectId or a UUID")
		}
		if len(out.inner)+len(text) > maxTopicLength || !legalCharacters(text) {
			return "", f.fault(event, illegalName)
		}
		out.inner = append(append(out.inner, text...), r.texts[i+1]...)
	}
	if name, known := r.names[string(out.inner)]; known {
		return name, nil
	}
	name := string(out.inner)
	if !legalTopic(name) {
		return "", r.fields[0].fault(event, illegalName)
	}
	if len(r.names) == keptNames {
		clear(r.names)
	}
	r.names[name] = name
	return name, nil
}

const illegalName = "does not give a legal topic name"

func legalCharacters(text []byte) bool {
	for _, b := range text {
		if b != '.' && b != '_' && b != '-' && !isAlphanumeric(rune(b)) {
			return false
		}
	}
	return true
}

// TopicOf returns the topic that an insert or a row names, or "" if it has no record there.
func (e *Encoder) TopicOf(out *Output, event *change.Event) string {
	out.reset()
	event, err := e.hide(out, event)
	if err != nil || e.skips(event.Op) {
		return ""
	}
	topic, _ := e.route.topic(out, event, image{event.Document, event.Key})
	return topic
}
