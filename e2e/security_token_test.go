//go:build e2e

package e2e

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/oauth2/clientcredentials"

	"tailrace/e2e/harness"
	"tailrace/e2e/stack"
)

func (k securedKafka) tokenComesFromAFile(s *harness.Scenario) {
	needsSignedTokens(s.T)
	file := filepath.Join(s.T.TempDir(), "token")
	issue := func(audience string) string {
		grant := clientcredentials.Config{ClientID: stack.Superuser, ClientSecret: stack.Password, TokenURL: k.Tokens.TokenURL(),
			EndpointParams: url.Values{"audience": {audience}}}
		token, err := grant.Token(s.T.Context())
		harness.Must(s.T, err)
		harness.Must(s.T, os.WriteFile(file, []byte(token.AccessToken+"\n"), 0o600))
		return token.AccessToken
	}
	refused := issue("other")
	orders := s.Writer("orders")
	bridge := s.Start(k.tls(stack.LoginListener, "KAFKA_SASL=oauthbearer", "KAFKA_OAUTH_TOKEN_FILE="+file)...)
	page := bridge.AwaitAnswer("/readyz", http.StatusServiceUnavailable, "the login was refused")
	issue(stack.TokenAudience)
	bridge.AwaitReady()
	orders.Mix(50)
	s.Check(orders, harness.Once)
	bridge.Stop()
	if strings.Contains(page+bridge.Log(), refused) {
		s.T.Error("the token is shown")
	}
}
