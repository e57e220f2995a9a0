package broker

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"

	"tailrace/internal/setting"
)

const tokenTimeout = 15 * time.Second

var extensionSyntax = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`) // RFC 7628, section 3.1

func (s Settings) validateOAuth() error {
	if s.SASL != OAuthBearer {
		if s.OAuthTokenURL+s.OAuthTokenFile+s.OAuthAudience != "" || len(s.OAuthScopes)+len(s.OAuthExtensions) > 0 {
			return setting.Invalid("KAFKA_SASL", errors.New("must be oauthbearer when a TAILRACE_KAFKA_OAUTH_ setting is given"))
		}
		return nil
	}
	for _, extension := range s.OAuthExtensions {
		if !extensionSyntax.MatchString(extension) {
			return setting.Invalid("KAFKA_OAUTH_EXTENSIONS", fmt.Errorf("%q is not name=value with a name of letters only", extension))
		}
	}
	if s.OAuthTokenFile != "" {
		if s.OAuthTokenURL+s.OAuthAudience+s.Username+string(s.Password)+s.PasswordFile != "" || len(s.OAuthScopes) > 0 {
			return setting.Invalid("KAFKA_OAUTH_TOKEN_FILE", errors.New("a token from a file takes no token URL, scopes, audience, user name or password"))
		}
		_, err := s.tokenFromFile()
		return err
	}
	endpoint, err := url.Parse(s.OAuthTokenURL)
	if err != nil || endpoint.Host == "" || endpoint.User != nil || (endpoint.Scheme != "https" && endpoint.Scheme != "http") {
		return setting.Invalid("KAFKA_OAUTH_TOKEN_URL", errors.New("oauthbearer needs the http or https address of the token endpoint, "+
			"without a login in it, or else TAILRACE_KAFKA_OAUTH_TOKEN_FILE"))
	}
	return nil
}

// tokenFromFile reads the file anew, so that each connection sees a rotated token.
func (s Settings) tokenFromFile() (string, error) {
	return setting.RevealToken("KAFKA_OAUTH_TOKEN", "", s.OAuthTokenFile)
}

// oauth is SASL/OAUTHBEARER (RFC 7628) with tokens from a file or from the client credentials grant.
type oauth struct {
	settings Settings
	fetching singleflight.Group // by secret

	mu     sync.Mutex
	secret string // that obtained token
	token  *oauth2.Token
}

func (*oauth) Name() string { return "OAUTHBEARER" }

func (o *oauth) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	token, err := o.currentToken(ctx)
	if err != nil {
		return nil, nil, err
	}
	fields := append([]string{"n,,", "auth=Bearer " + token}, o.settings.OAuthExtensions...)
	return o, []byte(strings.Join(fields, "\x01") + "\x01\x01"), nil
}

// Next reads the broker's verdict, which is empty when the token is accepted.
func (o *oauth) Next(_ context.Context, verdict []byte) (bool, []byte, error) {
	if len(verdict) == 0 {
		return true, nil, nil
	}
	o.remember("", nil)
	return false, nil, fmt.Errorf("the token was not accepted, %s: %w", verdict, kafka.SASLAuthenticationFailed)
}

func (o *oauth) currentToken(ctx context.Context) (string, error) {
	if o.settings.OAuthTokenFile != "" {
		return o.settings.tokenFromFile()
	}
	secret, err := o.settings.password()
	if err != nil {
		return "", err
	}
	if token := o.reusable(secret); token != "" {
		return token, nil
	}
	fetched := o.fetching.DoChan(secret, func() (any, error) {
		token, err := o.fetchToken(ctx, secret)
		o.remember(secret, token)
		return token, err
	})
	select {
	case result := <-fetched:
		if result.Err == nil {
			return result.Val.(*oauth2.Token).AccessToken, nil
		}
		err = result.Err
	case <-ctx.Done():
		err = errors.New("it has not answered yet")
	}
	return "", fmt.Errorf("get a token from TAILRACE_KAFKA_OAUTH_TOKEN_URL: %w", err)
}

// reusable returns the last token, unless it is about to expire or does not say when it will.
func (o *oauth) reusable(secret string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.token.Valid() || o.token.Expiry.IsZero() || secret != o.secret {
		return ""
	}
	return o.token.AccessToken
}

func (o *oauth) remember(secret string, token *oauth2.Token) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.secret = secret
	o.token = token
}

// fetchToken outlasts the connection that asked, so that the token of a slow
// endpoint serves the next one.
func (o *oauth) fetchToken(ctx context.Context, secret string) (*oauth2.Token, error) {
	client, err := o.httpClient()
	if err != nil {
		return nil, err
	}
	grant := clientcredentials.Config{
		ClientID: o.settings.Username, ClientSecret: secret,
		TokenURL: o.settings.OAuthTokenURL, Scopes: o.settings.OAuthScopes,
	}
	if o.settings.OAuthAudience != "" {
		grant.EndpointParams = url.Values{"audience": {o.settings.OAuthAudience}}
	}
	token, err := grant.Token(context.WithValue(context.WithoutCancel(ctx), oauth2.HTTPClient, client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its body may echo the secret
		return nil, fmt.Errorf("it answered %s; check the client id in TAILRACE_KAFKA_USERNAME, the secret in TAILRACE_KAFKA_PASSWORD and the scopes",
			strings.TrimSpace(refusal.Response.Status+" "+refusal.ErrorCode))
	}
	return token, err
}

// httpClient trusts the brokers' authority beside the system's: a company's own
// token endpoint usually shares it.
func (o *oauth) httpClient() (*http.Client, error) {
	authorities, err := x509.SystemCertPool()
	if err == nil && o.settings.TLSCA != "" {
		err = o.settings.tlsFiles().AddAuthorities(authorities)
	}
	return &http.Client{Timeout: tokenTimeout, Transport: &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		TLSClientConfig:   &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true,
	}}, err
}
