package setting

import (
	"errors"
	"os"
	"regexp"
	"strings"
)

// Secret is text that prints, logs and marshals as a placeholder.
type Secret string

const hidden = "[hidden]"

func (Secret) String() string { return hidden }

// GoString implements fmt.GoStringer.
func (Secret) GoString() string { return hidden }

// MarshalText implements encoding.TextMarshaler.
func (Secret) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// Reveal returns the secret of a variable, or the present contents of the file
// that its _FILE form names, without the line break that editors add.
func Reveal(variable string, value Secret, file string) (string, error) {
	if file == "" {
		return string(value), nil
	}
	if value != "" {
		return "", Invalid(variable, errors.New("set this or its _FILE form, not both"))
	}
	contents, err := os.ReadFile(file)
	if err != nil {
		return "", Invalid(variable+"_FILE", err)
	}
	return strings.TrimSpace(string(contents)), nil
}

var tokenSyntax = regexp.MustCompile(`^[A-Za-z0-9._~+/=-]+$`) // RFC 6750, section 2.1

// RevealToken is Reveal for a bearer token.
func RevealToken(variable string, value Secret, file string) (string, error) {
	token, err := Reveal(variable, value, file)
	token = strings.TrimSpace(token)
	if err != nil || tokenSyntax.MatchString(token) {
		return token, err
	}
	if file != "" {
		variable += "_FILE"
	}
	return "", Invalid(variable, errors.New("must hold one bearer token and nothing else"))
}
