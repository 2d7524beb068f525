package access

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/platform/config"
	"github.com/brink-rl/brink/internal/testkit/testbed"
)

func status(guard *Guard, route, host string, headers ...string) int {
	method, path, _ := strings.Cut(route, " ")
	request := httptest.NewRequest(method, path, nil)
	request.Host = host
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	answer := httptest.NewRecorder()
	guard.Wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(answer, request)
	return answer.Code
}

func TestEachRouteNeedsItsRight(t *testing.T) {
	guard := NewGuard(config.Tokens{IngestTokens: "ingest,both", ReadTokens: "read both", MetricsTokens: "metrics", AdminTokens: "admin"})
	everyone := "none unknown ingest read both metrics admin"
	for route, allowed := range map[string]string{
		"GET /readyz":                       everyone,
		"GET /":                             everyone,
		"GET /assets/app.js":                everyone,
		"GET /metrics":                      "metrics read both admin",
		"POST /v1/ingest/m":                 "ingest both admin",
		"GET /v1/ingest/m":                  "ingest both admin",
		"GET /v1/models":                    "read both admin",
		"HEAD /v1/models/m":                 "read both admin",
		"POST /v1/models/m/explain":         "read both admin",
		"PUT /v1/models/m":                  "admin",
		"DELETE /v1/models/explain":         "admin",
		"POST /v1/models/m/overlaps":        "read both admin",
		"GET /v1/models/m/export":           "read both admin",
		"POST /v1/models/m/forget":          "admin",
		"POST /v1/models/m/rebuild":         "admin",
		"POST /v1/models/m%2Fexplain":       "admin",
		"POST /v1/ingest/../models/m/other": "admin",
		"GET /assets/../v1/models":          "admin",
		"GET /unlisted":                     "admin",
		"POST /readyz":                      "admin",
	} {
		for _, token := range strings.Fields(everyone) {
			want, header := http.StatusForbidden, "Bearer "+token
			if token == "none" {
				header = ""
			}
			if slices.Contains(strings.Fields(allowed), token) {
				want = http.StatusOK
			} else if token == "none" || token == "unknown" {
				want = http.StatusUnauthorized
			}
			if got := status(guard, route, "brink.test", "Authorization", header); got != want {
				t.Errorf("%s with the token %s: got %d, want %d", route, token, got, want)
			}
		}
	}
}

func TestWithoutTokensOnlyLocalProgramsAndOwnPagesAreServed(t *testing.T) {
	guard := NewGuard(config.Tokens{})
	for _, c := range []struct {
		want        int
		route, host string
		headers     []string
	}{
		{200, "DELETE /v1/models/m", "127.0.0.1:8420", nil},
		{200, "GET /v1/models", "[::1]:8420", nil},
		{200, "PUT /v1/models/m", "localhost:8420", []string{"Sec-Fetch-Site", "same-origin"}},
		{200, "PUT /v1/models/m", "localhost:8420", []string{"Origin", "http://localhost:8420"}},
		{200, "GET /", "localhost", []string{"Sec-Fetch-Site", "cross-site"}}, // a link to the dashboard
		{403, "GET /v1/models", "localhost.other.test:8420", nil},
		{403, "GET /v1/models", "", nil},
		{403, "GET /v1/models", "localhost:8420", []string{"Sec-Fetch-Site", "cross-site"}},
		{403, "POST /v1/ingest/m", "localhost:8420", []string{"Sec-Fetch-Site", "same-site"}},
		{403, "POST /v1/ingest/m", "localhost:8420", []string{"Origin", "http://localhost:3000"}},
		{403, "POST /v1/ingest/m", "localhost:8420", []string{"Origin", "null"}},
	} {
		if got := status(guard, c.route, c.host, c.headers...); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestOtherAddressesNeedTokens(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", ""} {
		if _, _, err := Listen(config.Config{Listen: address}); err == nil || !strings.Contains(err.Error(), "BRINK_ADMIN_TOKENS") {
			t.Errorf("%q gave %v", address, err)
		}
	}
}

func TestARenewedCertificateIsServed(t *testing.T) {
	old, renewed := testbed.NewCertificate(t), testbed.NewCertificate(t)
	listener, _, err := Listen(config.Config{Listen: "127.0.0.1:0", TLS: config.KeyPair{Cert: old.Cert, Key: old.Key}})
	testbed.Check(t, err)
	defer listener.Close()
	go http.Serve(listener, http.NotFoundHandler()) //nolint:errcheck // it ends with the listener
	handshake := func(trusted testbed.Certificate) error {
		conn, err := tls.Dial("tcp", listener.Addr().String(), trusted.Trust)
		if err == nil {
			conn.Close()
		}
		return err
	}
	testbed.Check(t, handshake(old))
	testbed.Check(t, os.Rename(renewed.Cert, old.Cert))
	testbed.Check(t, os.Rename(renewed.Key, old.Key))
	testbed.Eventually(t, "the new certificate", func() error { return handshake(renewed) })
}
