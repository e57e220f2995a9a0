package admin

import (
	"net/http"
	"net/http/pprof"
	"strings"
)

// addProfiles serves Go's profiles. They need the token, since taking one costs the process time.
func (s *Server) addProfiles() {
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /debug/pprof":         listProfiles,
		"GET /debug/pprof/{name}":  pprof.Index,
		"GET /debug/pprof/cmdline": pprof.Cmdline,
		"GET /debug/pprof/profile": pprof.Profile,
		"GET /debug/pprof/trace":   pprof.Trace,
	} {
		s.mux.Handle(pattern, s.authorized(handler))
	}
}

// listProfiles adds the final slash that the links of the list need, which route has taken from the path.
func listProfiles(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.RequestURI, "/") {
		http.Redirect(w, r, "/debug/pprof/", http.StatusFound)
		return
	}
	pprof.Index(w, r)
}
