package config

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

// extendedJSON is the text of a pipeline or a query that is written as YAML. Keys keep their order, and numbers their types.
type extendedJSON struct{ strings.Builder }

// takeText are the keys of Extended JSON whose value is a string, even where it looks like a number.
var takeText = []string{"$oid", "$uuid", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal", "$regex", "$options"}

func (j *extendedJSON) write(node *yaml.Node, references *references) error {
	return j.writeUnder("", node, references)
}

func (j *extendedJSON) writeUnder(key string, node *yaml.Node, references *references) (err error) {
	if node.Kind == yaml.ScalarNode {
		text, err := scalarJSON(key, node, references)
		j.WriteString(text)
		return err
	}
	opening, closing, step := "[", "]", 1
	if node.Kind == yaml.MappingNode {
		opening, closing, step = "{", "}", 2
	}
	j.WriteString(opening)
	for i := 0; i < len(node.Content); i += step {
		if i > 0 {
			j.WriteString(",")
		}
		name := ""
		if node.Kind == yaml.MappingNode {
			if name, err = fieldName(node, i, references); err != nil {
				return err
			}
			j.WriteString(quote(name) + ":")
		}
		if err := j.writeUnder(name, node.Content[i+step-1], references); err != nil {
			return err
		}
	}
	j.WriteString(closing)
	return nil
}

// fieldName refuses {state:paid}, which YAML reads as a key without a value, and which would thus match every document.
func fieldName(document *yaml.Node, at int, references *references) (string, error) {
	key, value := document.Content[at], document.Content[at+1]
	if isNull(value) && value.Value == "" {
		return "", fault(key, "this field has no value: put a space after the colon, or write null")
	}
	return references.text(key)
}

var (
	wholeNumber = regexp.MustCompile(`^[-+]?[\d_]+$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[\d_]+$`)
)

func scalarJSON(key string, node *yaml.Node, references *references) (string, error) {
	tag := node.ShortTag()
	var number int64
	switch {
	case tag == "!!str" || tag == "!!merge" || slices.Contains(takeText, key):
		text, err := references.text(node)
		return quote(text), err
	case tag == "!!null":
		return "null", nil
	case tag == "!!bool":
		return strings.ToLower(node.Value), nil
	case tag == "!!timestamp":
		var moment time.Time
		if key != "$date" || node.Decode(&moment) != nil {
			return "", fault(node, "write {$date: …} around this for a date, or put it in quotes for text")
		}
		return quote(moment.UTC().Format(time.RFC3339Nano)), nil
	case leadingZero.MatchString(node.Value):
		return "", fault(node, "remove the leading zero for a number, or put this in quotes for text")
	case tag == "!!int" && node.Decode(&number) == nil:
		return strconv.FormatInt(number, 10), nil
	case tag == "!!int" || wholeNumber.MatchString(node.Value) && node.Style&yaml.TaggedStyle == 0:
		return "", fault(node, "this number does not fit 64 bits: write {$numberDecimal: …} around it, or put it in quotes for text")
	}
	return doubleJSON(node)
}

func doubleJSON(node *yaml.Node) (string, error) {
	var number float64
	if node.Decode(&number) != nil {
		return "", fault(node, "this is not a number")
	}
	text := strconv.FormatFloat(number, 'g', -1, 64)
	switch {
	case math.IsInf(number, 0) || math.IsNaN(number):
		return `{"$numberDouble":"` + strings.NewReplacer("+", "", "Inf", "Infinity").Replace(text) + `"}`, nil
	case wholeNumber.MatchString(text):
		return text + ".0", nil
	}
	return text, nil
}

// quote returns a JSON string.
func quote(text string) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // any string can be
	return strings.TrimSuffix(quoted.String(), "\n")
}
