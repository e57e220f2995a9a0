package migrate

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// uri is a connection string in parts. net/url cannot read a list of hosts.
type uri struct {
	scheme, login, hosts, path string
	parameters                 []string
}

var uriParts = regexp.MustCompile(`^(mongodb(?:\+srv)?://)(?:([^/]*)@)?([^/?]+)/?([^?]*)\??(.*)$`)

func parseURI(text string) (uri, bool) {
	parts := uriParts.FindStringSubmatch(text)
	if parts == nil {
		return uri{}, false
	}
	return uri{parts[1], parts[2], parts[3], parts[4], strings.FieldsFunc(parts[5], func(r rune) bool { return r == '&' || r == ';' })}, true
}

func (u *uri) set(name, value string) {
	u.remove(name)
	u.parameters = append(u.parameters, name+"="+escape(value))
}

func (u *uri) remove(name string) {
	u.parameters = slices.DeleteFunc(u.parameters, func(parameter string) bool {
		return strings.HasPrefix(strings.ToLower(parameter), strings.ToLower(name)+"=")
	})
}

func (u uri) String() string {
	text := u.scheme
	if u.login != "" {
		text += u.login + "@"
	}
	return strings.TrimSuffix(text+u.hosts+"/"+u.path+"?"+strings.Join(u.parameters, "&"), "?")
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// forOurDriver adds the slash before a URI's options, which only the Java driver does without.
func forOurDriver(text string) string {
	if parts, readable := parseURI(text); readable && strings.Contains(text, parts.hosts+"?") {
		return parts.String()
	}
	return text
}

// withoutFiles returns a URI that can be validated on a machine which lacks its certificates.
func withoutFiles(text string) string {
	parts, readable := parseURI(text)
	if !readable {
		return text
	}
	parts.remove("tlsCAFile")
	parts.remove("tlsCertificateKeyFile")
	return parts.String()
}
