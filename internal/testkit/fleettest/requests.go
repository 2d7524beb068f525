package fleettest

import (
	"cmp"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/brink-rl/brink/internal/testkit/testbed"
	"github.com/brink-rl/brink/pkg/client"
)

// RoundTrip is a load balancer that knows nothing of health. The request's
// host names a service.
func (f *Fleet) RoundTrip(r *http.Request) (*http.Response, error) {
	service := r.URL.Host
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host = f.scheme, f.Services[service][rand.IntN(len(f.Services[service]))].Address
	answer, err := f.transport.RoundTrip(r)
	if err == nil && answer.StatusCode == http.StatusOK && service == "ingest" && f.losing.Load() && rand.IntN(2) == 0 {
		answer.Body.Close()
		f.lost.Add(1)
		return nil, io.ErrUnexpectedEOF
	}
	return answer, err
}

func (f *Fleet) newClient(o client.Options) *client.Client {
	o.Token, o.Patience = AdminToken, cmp.Or(o.Patience, testbed.Patience)
	c, err := client.New(o)
	testbed.Check(f.t, err)
	return c
}

// At returns a model as one replica serves it, without retries.
func (f *Fleet) At(p *testbed.Process, name string) *client.Model {
	return f.newClient(client.Options{URL: f.scheme + "://" + p.Address, Patience: -1, HTTP: &http.Client{Transport: f.transport}}).Model(name)
}

// send makes one request, such as "GET /readyz", of one replica.
func (f *Fleet) send(p *testbed.Process, route, token, body string) (*http.Response, error) {
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(f.t.Context(), method, f.scheme+"://"+p.Address+path, strings.NewReader(body))
	testbed.Check(f.t, err)
	r.Header.Set("Content-Type", "application/json")
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	return f.transport.RoundTrip(r)
}

// request is like send. Where there is no answer, the status is 0.
func (f *Fleet) request(p *testbed.Process, route, token, body string) (status int, text string) {
	answer, err := f.send(p, route, token, body)
	if err != nil {
		return 0, err.Error()
	}
	defer answer.Body.Close()
	if answer.Header.Get("Content-Type") == "text/event-stream" {
		return answer.StatusCode, ""
	}
	content, _ := io.ReadAll(answer.Body) // a short body fails the caller's checks
	return answer.StatusCode, string(content)
}

// Metric sums the series that one replica exports under a name, and that have all the given labels.
func (f *Fleet) Metric(p *testbed.Process, name string, labels ...string) (sum float64) {
	_, page := f.request(p, "GET /metrics", metricsToken, "")
	for line := range strings.Lines(page) {
		matches := strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			testbed.Check(f.t, err)
			sum += value
		}
	}
	return sum
}
