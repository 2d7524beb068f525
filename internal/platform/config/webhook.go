package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/api"
)

// Webhook says where every model's alerts are posted. Nothing but these settings can say so.
type Webhook struct {
	URL    Secret // since its path is often its only protection
	Secret Secret
	Kind   api.AlertKind `default:"all"`
}

// shortestKey is the least that the Standard Webhooks specification allows, in bytes.
const shortestKey = 24

// Key returns the bytes that sign a body.
func (w Webhook) Key() ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.TrimPrefix(string(w.Secret), "whsec_"))
}

func (w Webhook) check() error {
	if w.URL == "" {
		if w.Secret != "" {
			return errors.New("BRINK_WEBHOOK_SECRET is set, and BRINK_WEBHOOK_URL is not")
		}
		return nil
	}
	if u, err := url.Parse(string(w.URL)); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return errors.New("BRINK_WEBHOOK_URL must be an address that starts with http:// or https://")
	}
	if key, err := w.Key(); err != nil || len(key) < shortestKey {
		return fmt.Errorf("BRINK_WEBHOOK_SECRET must hold at least %d bytes in base 64: make one with `openssl rand -base64 32`", shortestKey)
	}
	if !slices.Contains([]api.AlertKind{api.RiskAlert, api.DriftAlert, api.AnyAlert}, w.Kind) {
		return fmt.Errorf("BRINK_WEBHOOK_KIND=%q must be risk, drift or all", w.Kind)
	}
	return nil
}
