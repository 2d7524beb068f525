// Package access decides who may make which HTTP request.
//
// Without tokens, Brink listens on loopback only and trusts the programs on
// its machine, but not the web pages open in their browsers. With tokens,
// which any other address requires, every request that touches data must
// bear one with the right that its route needs.
package access

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/brink-rl/brink/internal/platform/config"
)

// Listen opens the configured address, with TLS if there is a certificate, and
// returns the guard that must wrap every handler served on it.
func Listen(c config.Config) (net.Listener, *Guard, error) {
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return nil, nil, fmt.Errorf("listen on %q (expected HOST:PORT, such as 127.0.0.1:8420): %w", c.Listen, err)
	}
	guard := NewGuard(c.Tokens)
	if !address.IP.IsLoopback() && !guard.NeedsTokens() {
		return nil, nil, fmt.Errorf("other machines can reach %q, so it needs tokens: set BRINK_ADMIN_TOKENS, and BRINK_INGEST_TOKENS "+
			"or BRINK_READ_TOKENS for lesser rights (make each with `openssl rand -hex 24`), or listen on 127.0.0.1", c.Listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	if c.TLS.Cert == "" {
		return listener, guard, nil
	}
	load := c.TLS.Loader()
	return tls.NewListener(listener, &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return load() },
	}), guard, nil
}

// A Guard refuses the requests that their senders have no right to make.
type Guard struct {
	// Tokens are looked up by hash, so timing reveals nothing about them.
	tokens map[[sha256.Size]byte]rights
}

// NewGuard returns a guard for the tokens. If there are none, it is fit only
// for a loopback address.
func NewGuard(tokens config.Tokens) *Guard {
	g := &Guard{tokens: map[[sha256.Size]byte]rights{}}
	grant := func(secret config.Secret, granted rights) {
		for _, token := range secret.List() {
			g.tokens[sha256.Sum256([]byte(token))] |= granted
		}
	}
	grant(tokens.IngestTokens, ingest)
	grant(tokens.MetricsTokens, metrics)
	grant(tokens.ReadTokens, read|metrics)
	grant(tokens.AdminTokens, ingest|read|metrics|admin)
	return g
}

// NeedsTokens reports whether requests must bear a token.
func (g *Guard) NeedsTokens() bool { return len(g.tokens) > 0 }

// Wrap returns a handler that passes on only the requests that are allowed.
func (g *Guard) Wrap(next http.Handler) http.Handler {
	check := checkLocal
	if g.NeedsTokens() {
		check = g.checkToken
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		if refused := check(r, needed(r)); refused != nil {
			refused.write(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// checkToken need not ask where a request comes from: a browser never adds a
// bearer token by itself, so a foreign page has none.
func (g *Guard) checkToken(r *http.Request, need rights) *refusal {
	if need == public {
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return &refusal{http.StatusUnauthorized, "unauthorized",
			fmt.Sprintf("This request needs a token with the %s right. Set BRINK_TOKEN, or send the header Authorization: Bearer TOKEN.", need)}
	}
	granted, known := g.tokens[sha256.Sum256([]byte(strings.TrimSpace(token)))]
	if !known {
		return &refusal{http.StatusUnauthorized, "unauthorized", "The server does not know this token. Check BRINK_TOKEN."}
	}
	if granted&need == 0 {
		return &refusal{http.StatusForbidden, "forbidden",
			fmt.Sprintf("This token lacks the %s right. Use one from the server's BRINK_%s_TOKENS.", need, strings.ToUpper(need.String()))}
	}
	return nil
}

// checkLocal keeps out web pages: those that send requests across sites, and
// those that point their own host name at this machine (DNS rebinding).
func checkLocal(r *http.Request, need rights) *refusal {
	if !isLoopback(r.Host) {
		return &refusal{http.StatusForbidden, "foreign_host",
			"Without tokens, Brink answers only to localhost and loopback addresses. To use another name, start it with BRINK_ADMIN_TOKENS."}
	}
	if need != public && crossSite(r) {
		return &refusal{http.StatusForbidden, "cross_site", "Brink does not answer requests made by pages of other sites."}
	}
	return nil
}

func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && address.IsLoopback()
}

var origins = http.NewCrossOriginProtection()

// crossSite holds every method to the rule for POST. Even a GET whose answer
// the page cannot read could start costly work or reveal a model's existence.
func crossSite(r *http.Request) bool {
	return origins.Check(&http.Request{Method: http.MethodPost, URL: r.URL, Host: r.Host, Header: r.Header}) != nil
}

type refusal struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (r *refusal) write(w http.ResponseWriter) {
	if r.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="brink"`)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	json.NewEncoder(w).Encode(r) //nolint:errcheck // the client has gone
}
