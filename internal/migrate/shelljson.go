package migrate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// The Java driver reads the MongoDB shell's JSON, and the connectors' manuals use
// it: bare names, single quotes, /expressions/ and constructors.
var shellToken = regexp.MustCompile(`(?s)` + strings.Join([]string{
	`"(?:[^"\\]|\\.)*"`,
	`'(?:[^'\\]|\\.)*'`,
	`/((?:[^/\\]|\\.)+)/([a-z]*)`,
	`(?:new\s+)?(\w+)\(\s*["']?([^"'()]*?)["']?\s*\)`,
	`([A-Za-z_$][\w$]*)\s*:`,
	`,\s*([\]}])`,
}, "|"))

var constructors = map[string]string{"ObjectId": "$oid", "ISODate": "$date", "Date": "$date", "UUID": "$uuid",
	"NumberInt": "$numberInt", "NumberLong": "$numberLong", "NumberDecimal": "$numberDecimal"}

// readShellJSON reads an object, and returns it as one line of Extended JSON.
func readShellJSON[T any](text string, into *T) (string, error) {
	var line bytes.Buffer
	err := json.Compact(&line, []byte(strictJSON(text)))
	if err != nil { // MongoDB's connector forgives a lone backslash in this way
		line.Reset()
		if json.Compact(&line, []byte(strictJSON(strings.ReplaceAll(text, `\`, `\\`)))) != nil {
			return "", err
		}
	}
	return line.String(), bson.UnmarshalExtJSON(line.Bytes(), false, into)
}

var requote = strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `\"`, `\"`, `"`, `\"`)

func strictJSON(text string) string {
	return shellToken.ReplaceAllStringFunc(text, func(token string) string {
		switch parts := shellToken.FindStringSubmatch(token); {
		case token[0] == '"' || token[0] == '\'':
			return `"` + requote.Replace(token[1:len(token)-1]) + `"`
		case parts[1] != "":
			return `{"$regularExpression":{"pattern":` + quote(parts[1]) + `,"options":` + quote(parts[2]) + `}}`
		case constructors[parts[3]] != "":
			return `{` + quote(constructors[parts[3]]) + `:` + quote(parts[4]) + `}`
		case parts[5] != "":
			return quote(parts[5]) + ":"
		default:
			return cmp.Or(parts[6], token)
		}
	})
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always marshals
	return string(quoted)
}
