//go:build fleet

package fleettest

import (
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/brink-rl/brink/internal/platform/httpapi"
	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/api"
	"github.com/brink-rl/brink/services/explain"
)

// queries are the routes that take a body and change nothing.
var queries = []string{"POST /v1/models/{model}/explain", "POST /v1/models/{model}/actions", "POST /v1/models/{model}/overlaps", "POST /v1/filter"}

// allowed returns the tokens that may call a route. It is written apart from
// the server's table, so that opening a route takes a change to both.
func allowed(route string) []string {
	switch {
	case slices.Contains([]string{"GET /healthz", "GET /readyz", "GET /openapi.json", "GET /", "GET /favicon.ico"}, route), strings.HasPrefix(route, "GET /assets/"):
		return []string{"", "unknown", ingestToken, metricsToken, readToken, AdminToken}
	case route == "GET /metrics":
		return []string{metricsToken, readToken, AdminToken}
	case route == "POST /v1/ingest/{model}", route == "GET /v1/ingest/{model}":
		return []string{ingestToken, AdminToken}
	case strings.HasPrefix(route, "GET /v1/"), slices.Contains(queries, route):
		return []string{readToken, AdminToken}
	}
	return []string{AdminToken}
}

func TestEveryRouteChecksItsToken(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Replicas: 1})
	var document struct{ Paths map[string]map[string]any }
	_, text := f.request(f.Services["explain"][0], "GET /openapi.json", "", "")
	testbed.Check(t, json.Unmarshal([]byte(text), &document))
	routes := []string{"GET /metrics", "GET /healthz", "GET /readyz", "GET /debug/pprof/", "POST /unknown"}
	for path, methods := range document.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	explained := httpapi.New("", quiet)
	new(explain.Service).Register(explained)
	for _, route := range explained.Patterns() { // also those that the document leaves out
		if pattern := strings.TrimSuffix(route, "{$}"); !slices.Contains(routes, pattern) {
			routes = append(routes, pattern)
		}
	}
	if !slices.Contains(routes, "POST /v1/ingest/{model}") || !slices.Contains(routes, "DELETE /v1/models/{model}") {
		t.Fatalf("the document lacks routes: %q", routes)
	}

	for _, route := range routes {
		concrete := regexp.MustCompile(`\{.*?\}`).ReplaceAllString(route, "1")
		for _, p := range f.Replicas() {
			for _, token := range allowed("GET /healthz") {
				status, body := f.request(p, concrete, token, "{}")
				refused := status == http.StatusUnauthorized || status == http.StatusForbidden
				if status == 0 || refused == slices.Contains(allowed(route), token) || strings.Contains(body, secretWord) {
					t.Errorf("%s of %s with the token %q: %d %.200s", route, p.Name, token, status, body)
				}
			}
		}
	}
}

func TestANameReachesNoOtherModel(t *testing.T) {
	t.Parallel()
	f := Start(t, Options{Replicas: 1})
	s, ingest, explain := f.stores(), f.Services["ingest"][0], f.Services["explain"][0]
	w := f.newWorkload(1, "a", "A", "a.b", "a_b", "a-b", "a.", "a..b")
	id := f.id(s, "a")
	w.feed(3)

	const (
		settings = `{"features": ["x", "y", "z"]}`
		batch    = `{"producer": "p", "sequence": 1, "segments": [{"episode": "e", "first_step": 0, "states": [[0, 0, 0], [1, 1, 1]]}]}`
	)
	for _, name := range []string{"*", ">", "a.*", "a.>", "a=b", "a b", "a\r\n", "a\x00", "{a}", "a}:lease", "a/b", "../a", "%61", "а", strings.Repeat("a", 129)} {
		path := url.PathEscape(name)
		for route, p := range map[string]*testbed.Process{"PUT /v1/models/": explain, "GET /v1/models/": explain, "DELETE /v1/models/": explain, "POST /v1/ingest/": ingest} {
			if status, body := f.request(p, route+path, AdminToken, settings); status != http.StatusBadRequest || !strings.Contains(body, string(api.InvalidName)) {
				t.Errorf("%s%s: %d %s", route, path, status, body)
			}
		}
	}
	// These are valid names, and spell parts of the keys and subjects of a.
	for _, name := range []string{id, "model.a", "deleted." + id, "graph." + id, "BRINK_LOG_" + id} {
		created, _ := f.request(explain, "PUT /v1/models/"+name, AdminToken, settings)
		sent, _ := f.request(ingest, "POST /v1/ingest/"+name, AdminToken, batch)
		deleted, _ := f.request(explain, "DELETE /v1/models/"+name, AdminToken, "")
		if created != http.StatusCreated || sent != http.StatusOK || deleted != http.StatusNoContent {
			t.Errorf("%s: %d, %d and %d", name, created, sent, deleted)
		}
	}
	w.verify()
}

func TestTLSAndCredentials(t *testing.T) {
	t.Parallel()
	const password = "hush/p@ss,word"
	pair := testbed.NewCertificate(t)
	f := prepare(t, Options{Replicas: 1})
	f.scheme, f.transport.TLSClientConfig = "https", pair.Trust
	f.NATS[0].Command = append(f.NATS[0].Command, "--user", "brink", "--pass", password,
		"--tlsverify", "--tlscert", pair.Cert, "--tlskey", pair.Key, "--tlscacert", pair.Cert)
	f.Redis.Command = append(f.Redis.Command, "--port", "0", "--tls-port", f.Redis.Port(), "--requirepass", password,
		"--tls-cert-file", pair.Cert, "--tls-key-file", pair.Key, "--tls-ca-cert-file", pair.Cert)
	natsURL := func(password string) string {
		return "BRINK_NATS_URL=tls://" + "brink:" + url.QueryEscape(password) + "@" + f.NATS[0].Address
	}
	for _, p := range f.Replicas() {
		p.Env = append(p.Env, "BRINK_LOG_LEVEL=debug", natsURL(password),
			"BRINK_REDIS_URL=rediss://"+f.Redis.Address, "BRINK_REDIS_PASSWORD_FILE="+testbed.WriteFile(t, password+"\n"),
			"BRINK_NATS_TLS_CA="+pair.Cert, "BRINK_REDIS_TLS_CA="+pair.Cert)
		for _, prefix := range []string{"BRINK_TLS", "BRINK_NATS_TLS", "BRINK_REDIS_TLS"} {
			p.Env = append(p.Env, prefix+"_CERT="+pair.Cert, prefix+"_KEY="+pair.Key)
		}
	}
	f.start()
	w := f.newWorkload(1, "declared")
	w.awaitFlow()
	for _, server := range []*testbed.Process{f.Redis, f.NATS[0]} {
		server.Kill()
		server.Start()
	}
	w.awaitFlow()

	// A wrong setting ends the start with a message that names the store.
	graph, stranger := f.Services["graph"][0], testbed.NewCertificate(t)
	graph.Kill()
	right := slices.Clip(graph.Env)
	for wrong, want := range map[string]string{
		natsURL("hush-wrong"): "NATS",
		"BRINK_REDIS_PASSWORD_FILE=" + testbed.WriteFile(t, "hush-wrong"): "Redis",
		"BRINK_NATS_TLS_CA=" + stranger.Cert:                              "NATS",
		"BRINK_REDIS_TLS_CA=" + stranger.Cert:                             "Redis",
	} {
		graph.Env = append(right, wrong)
		logged := len(graph.Log())
		graph.Launch()
		if err := graph.Wait(); err == nil || !strings.Contains(graph.Log()[logged:], want) {
			t.Errorf("with %s, graph exited with %v and logged %s", wrong, err, graph.Log()[logged:])
		}
	}
}
