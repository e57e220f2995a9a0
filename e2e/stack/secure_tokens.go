package stack

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"time"
)

// TokenAudience is what the secured broker expects of a token.
const TokenAudience = "kafka"

// TokenServer is an OAuth endpoint for the client credentials grant. It signs
// tokens for any client id whose secret is Password, with that id as the subject
// and for the audience that is asked for.
type TokenServer struct {
	*httptest.Server
	key *rsa.PrivateKey
}

func startTokenServer() (*TokenServer, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	s, routes := &TokenServer{key: key}, http.NewServeMux()
	routes.HandleFunc("POST /token", s.grant)
	routes.HandleFunc("GET /keys", s.publishKey)
	s.Server = httptest.NewServer(routes)
	return s, nil
}

// TokenURL returns the token endpoint.
func (s *TokenServer) TokenURL() string { return s.URL + "/token" }

func (s *TokenServer) keysURL() string { return s.URL + "/keys" }

var base64URL = base64.RawURLEncoding.EncodeToString

func (s *TokenServer) publishKey(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintf(w, `{"keys":[{"kty":"RSA","kid":"only","alg":"RS256","use":"sig","e":"AQAB","n":%q}]}`, base64URL(s.key.N.Bytes()))
}

func (s *TokenServer) grant(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	client, secret, _ := r.BasicAuth()
	if secret != url.QueryEscape(Password) || r.FormValue("grant_type") != "client_credentials" {
		w.WriteHeader(http.StatusUnauthorized)
		// Some real endpoints are this careless.
		fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, "wrong secret "+secret+r.FormValue("client_secret"))
		return
	}
	const lifetime = 3600
	now := time.Now().Unix()
	claims := fmt.Appendf(nil, `{"iss":%q,"sub":%q,"aud":%q,"scope":"kafka","iat":%d,"exp":%d}`, s.URL, client, r.FormValue("audience"), now, now+lifetime)
	token := base64URL([]byte(`{"alg":"RS256","kid":"only"}`)) + "." + base64URL(claims)
	digest := sha256.Sum256([]byte(token))
	signature, err := rsa.SignPKCS1v15(nil, s.key, crypto.SHA256, digest[:])
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprintf(w, `{"access_token":"%s.%s","token_type":"Bearer","expires_in":%d}`, token, base64URL(signature), lifetime)
}
