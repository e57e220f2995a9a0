package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// authorized lets only the requests with HTTP_TOKEN through.
func (s *Server) authorized(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		token, err := s.settings.token()
		wanted, given := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(presented(r)))
		switch {
		case err != nil:
			refuse(w, http.StatusInternalServerError, "The file that TAILRACE_HTTP_TOKEN_FILE names cannot be read.")
		case token == "":
			refuse(w, http.StatusForbidden, "Profiles, and routes that change anything, are off until TAILRACE_HTTP_TOKEN is set.")
		case subtle.ConstantTimeCompare(wanted[:], given[:]) != 1:
			w.Header().Set("WWW-Authenticate", `Basic realm="tailrace"`)
			refuse(w, http.StatusUnauthorized, "Send TAILRACE_HTTP_TOKEN as a Bearer token or as the Basic password.")
		default:
			next(w, r)
		}
	}
}

func presented(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	_, password, _ := r.BasicAuth()
	return password
}
