package change

import (
	"regexp"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w.][\w.-]*$`)

// ShellWord returns the namespace as one argument of a command that someone may paste into a shell.
func (n Namespace) ShellWord() string {
	if plainWord.MatchString(n.String()) {
		return n.String()
	}
	return "'" + strings.ReplaceAll(n.String(), "'", `'\''`) + "'"
}
