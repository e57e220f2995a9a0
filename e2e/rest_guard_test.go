//go:build e2e

package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tailrace/e2e/harness"
)

func TestRESTChangesNeedTheToken(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	file := filepath.Join(t.TempDir(), "token")
	harness.Must(t, os.WriteFile(file, []byte(restToken+"\r\n"), 0o600))
	guarded, tokenless := s.Run("HTTP_TOKEN_FILE="+file), s.Run()
	with := func(login string) http.Header { return http.Header{"Authorization": {login}} }
	basic := func(pair string) http.Header { return with("Basic " + base64.StdEncoding.EncodeToString([]byte(pair))) }
	answers := func(bridge *harness.Bridge, route string, header http.Header, want int, text string) {
		t.Helper()
		method, action, _ := strings.Cut(route, " ")
		if status, body := bridge.Request(method, "/connectors/"+s.Name+action, "", header); status != want || !strings.Contains(body, text) {
			t.Errorf("%s with %v answers %d %s, want %d", route, header, status, body, want)
		}
	}
	for _, route := range []string{"PUT /pause", "PUT /resume", "PUT /stop", "PUT /topics/reset", "POST /restart", "POST /tasks/0/restart"} {
		for _, header := range []http.Header{nil, with("Bearer "), with("Bearer wrong"), with(restToken), basic(restToken + ":"), basic("user:wrong")} {
			answers(guarded, route, header, http.StatusUnauthorized, "TAILRACE_HTTP_TOKEN")
			answers(tokenless, route, header, http.StatusForbidden, "until TAILRACE_HTTP_TOKEN is set")
		}
	}
	// What a browser sends for another site's form, once it knows the password.
	foreign := basic("user:" + restToken)
	foreign.Set("Sec-Fetch-Site", "cross-site")
	answers(guarded, "PUT /pause", foreign, http.StatusForbidden, "")
	answers(guarded, "GET /pause", restLogin, http.StatusMethodNotAllowed, "")
	answers(guarded, "PUT /config", restLogin, http.StatusMethodNotAllowed, "from a file or the environment")
	s.awaitTasks(guarded, "RUNNING", "RUNNING")

	answers(guarded, "PUT /pause", with("bearer "+restToken), http.StatusAccepted, "")
	s.awaitTasks(tokenless, "PAUSED", "PAUSED")
	harness.Must(t, os.WriteFile(file, []byte("rotated"), 0o600))
	answers(guarded, "PUT /resume", restLogin, http.StatusUnauthorized, "")
	answers(guarded, "PUT /resume", basic("anyone:rotated"), http.StatusAccepted, "")
	s.awaitTasks(tokenless, "RUNNING", "RUNNING")
}

func TestHTTPRefusesForeignHostsAndBoundsRequests(t *testing.T) {
	t.Parallel()
	bridge := newScene(t).Run()
	// exchange returns what the server says before it hangs up.
	exchange := func(request string) string {
		connection, err := net.Dial("tcp", strings.TrimPrefix(bridge.URL, "http://"))
		harness.Must(t, err)
		defer connection.Close()
		harness.Must(t, connection.SetDeadline(time.Now().Add(30*time.Second)))
		_, err = io.WriteString(connection, request)
		harness.Must(t, err)
		reply, err := io.ReadAll(connection)
		if os.IsTimeout(err) {
			t.Errorf("the server keeps %.40q open", request)
		}
		return string(reply)
	}
	for host, status := range map[string]string{"localhost:8383": "200", "LOCALHOST": "200", "127.0.0.1": "200", "[::1]:8383": "200",
		"shop.example": "403", "localhost.shop.example:8383": "403", "127.0.0.1.shop.example": "403"} {
		harness.Must(t, lacks(exchange("GET /status.json HTTP/1.1\r\nConnection: close\r\nHost: "+host+"\r\n\r\n"), "HTTP/1.1 "+status))
	}
	const start = "POST /connectors HTTP/1.1\r\nHost: localhost\r\n"
	harness.Must(t, lacks(exchange(fmt.Sprintf("%sContent-Length: %d\r\n\r\n", start, 2<<20)), "HTTP/1.1 413", "1 MiB"))
	harness.Must(t, lacks(exchange(start+"Padding: "+strings.Repeat("x", 32<<10)+"\r\n\r\n"), "HTTP/1.1 431"))
	exchange(start) // and never the rest
	bridge.AwaitReady()
}
