// Package client talks to a Brink server: it creates models, sends them
// transitions exactly once, asks for explanations and follows alerts.
//
// An error that the server gave wraps an *api.Error; see [api.CodeOf].
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/brink-rl/brink/internal/retry"
	"github.com/brink-rl/brink/pkg/api"
)

// DefaultPatience is how long a request is tried again by default.
const DefaultPatience = 2 * time.Minute

// attemptTimeout is above the longest that a server holds an answer.
const attemptTimeout = api.MaxWait + 30*time.Second

// Options say how to reach a server.
type Options struct {
	URL       string // default: api.DefaultURL
	IngestURL string // default: URL
	Token     string

	// Patience is how long a request that is safe to repeat is tried again while
	// the server is busy or away. Zero means DefaultPatience, and less means never.
	Patience time.Duration
	// FirstPatience, if set, takes its place until the server has answered once.
	FirstPatience time.Duration
	// OnRetry, if set, hears of each failure that will be tried again.
	OnRetry func(error)
	HTTP    *http.Client
}

// FromEnvironment returns the options in BRINK_URL, BRINK_INGEST_URL and BRINK_TOKEN.
func FromEnvironment() Options {
	return Options{URL: os.Getenv("BRINK_URL"), IngestURL: os.Getenv("BRINK_INGEST_URL"), Token: strings.TrimSpace(os.Getenv("BRINK_TOKEN"))}
}

// A Client is safe for concurrent use.
type Client struct {
	options        Options
	server, ingest *url.URL
	answered       atomic.Bool
}

// New checks the options. It makes no request.
func New(options Options) (*Client, error) {
	options.URL = cmp.Or(options.URL, api.DefaultURL)
	options.Patience = cmp.Or(options.Patience, DefaultPatience)
	if options.HTTP == nil {
		// Many producers may share a client, and each needs a connection.
		options.HTTP = &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 1024, IdleConnTimeout: time.Minute,
		}}
	}
	server, err := parseURL(options.URL, "BRINK_URL")
	if err != nil {
		return nil, err
	}
	ingest, err := parseURL(cmp.Or(options.IngestURL, options.URL), "BRINK_INGEST_URL")
	if err != nil {
		return nil, err
	}
	return &Client{options: options, server: server, ingest: ingest}, nil
}

func parseURL(address, variable string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, fmt.Errorf("the server's address (%s) must look like %s", variable, api.DefaultURL)
	}
	return u, nil
}

// Models returns the status of every model.
func (c *Client) Models(ctx context.Context) ([]api.Status, error) {
	var list api.Models
	err := c.call(ctx, request{method: http.MethodGet, url: c.server.JoinPath("v1/models")}, &list)
	return list.Models, err
}

type request struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	once   bool  // it is not safe to repeat if its answer is lost
	err    error // from making it
}

func (r request) withJSON(value any) request {
	body, err := json.Marshal(value)
	r.body, r.header, r.err = body, http.Header{"Content-Type": {"application/json"}}, cmp.Or(r.err, err)
	return r
}

// A passing error may not happen again after a wait.
type passing struct {
	error
	wait time.Duration // that the server asked for
}

func (p passing) Unwrap() error { return p.error }

// call makes a request until it has an answer, which it decodes unless answer is nil or a *[]byte.
func (c *Client) call(ctx context.Context, r request, answer any) error {
	return c.retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		response, err := c.send(ctx, r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return r.unanswered(err)
		}
		if raw, ok := answer.(*[]byte); ok {
			*raw = body
		} else if answer != nil {
			if err := json.Unmarshal(body, answer); err != nil {
				return fmt.Errorf("%s did not answer as Brink does: %w", r.url.Redacted(), err)
			}
		}
		return nil
	})
}

// retry calls attempt until it succeeds, fails for good, or patience runs out.
func (c *Client) retry(ctx context.Context, attempt func() error) error {
	var firstFailure time.Time
	err := retry.Policy{First: 50 * time.Millisecond, Longest: 2 * time.Second}.Do(ctx, func() error {
		err := attempt()
		failure, passes := errors.AsType[passing](err)
		if !passes {
			return retry.Final(err)
		}
		// Patience counts from the first failure, and grows once the server has answered.
		firstFailure = cmp.Or(firstFailure, time.Now())
		if ctx.Err() != nil || time.Since(firstFailure)+failure.wait > c.patience() {
			return retry.Final(failure)
		}
		if c.options.OnRetry != nil {
			c.options.OnRetry(failure.error)
		}
		if failure.wait > 0 {
			return retry.After(failure.wait, failure)
		}
		return failure
	})
	if failure, passes := errors.AsType[passing](err); passes {
		return cmp.Or(ctx.Err(), failure.error)
	}
	return err
}

func (c *Client) patience() time.Duration {
	if c.answered.Load() {
		return c.options.Patience
	}
	return cmp.Or(c.options.FirstPatience, c.options.Patience)
}

// send makes one attempt. The caller closes the body of a successful answer.
func (c *Client) send(ctx context.Context, r request) (*http.Response, error) {
	if r.err != nil {
		return nil, r.err
	}
	sent, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	for name, values := range r.header {
		sent.Header[name] = values
	}
	if c.options.Token != "" {
		sent.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	response, err := c.options.HTTP.Do(sent)
	if err != nil {
		return nil, r.unanswered(errors.Unwrap(err))
	}
	c.answered.Store(true)
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	return nil, r.refused(response)
}

func (r request) unanswered(cause error) error {
	err := fmt.Errorf("no answer from %s://%s: %w. Start a server with `brink serve`, or set BRINK_URL", r.url.Scheme, r.url.Host, cause)
	if r.once {
		return err
	}
	return passing{error: err}
}

func (r request) refused(response *http.Response) error {
	refusal := &api.Error{}
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(refusal) != nil || refusal.Code == "" {
		// A proxy's answer, or another program's.
		refusal.Message = fmt.Sprintf("%s answered %s", r.url.Redacted(), response.Status)
	}
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		if !r.once {
			return passing{refusal, time.Duration(seconds) * time.Second}
		}
	}
	return refusal
}
