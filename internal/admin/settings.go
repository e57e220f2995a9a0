package admin

import (
	"fmt"
	"net"
	"strings"

	"tailrace/internal/setting"
)

// Settings say where the server listens, and who may change anything.
type Settings struct {
	Address   string         `env:"HTTP" envDefault:"127.0.0.1:8383" help:"The address for health checks, metrics, the status page and the REST API, or off."`
	Token     setting.Secret `env:"HTTP_TOKEN" help:"The bearer token that HTTP requests need in order to change anything, or to take a Go profile."`
	TokenFile string         `env:"HTTP_TOKEN_FILE" help:"A file that holds HTTP_TOKEN."`
}

func (s Settings) off() bool { return strings.EqualFold(s.Address, "off") }

// token is read for each request, so that its file can be replaced.
func (s Settings) token() (string, error) { return setting.Reveal("HTTP_TOKEN", s.Token, s.TokenFile) }

// Validate checks the address, and that the token can be read.
func (s Settings) Validate() error {
	_, port, err := net.SplitHostPort(s.Address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil && !s.off() {
		return setting.Invalid("HTTP", fmt.Errorf("%q is neither off nor an address such as 127.0.0.1:8383", s.Address))
	}
	_, err = s.token()
	return err
}
