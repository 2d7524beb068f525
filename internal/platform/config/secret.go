package config

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"unicode"
)

// Hidden stands where a secret would have been printed.
const Hidden = "[hidden]"

// A Secret is a setting that hides its value when it is printed or encoded.
// Its variable NAME has a twin, NAME_FILE, that names a file with the value.
type Secret string

func (Secret) String() string               { return Hidden }
func (Secret) GoString() string             { return Hidden }
func (Secret) MarshalText() ([]byte, error) { return []byte(Hidden), nil }

func (c *Config) secretVariables() map[string]*Secret {
	return map[string]*Secret{
		"BRINK_NATS_URL":       &c.NATS.URL,
		"BRINK_NATS_PASSWORD":  &c.NATS.Password,
		"BRINK_NATS_TOKEN":     &c.NATS.Token,
		"BRINK_REDIS_URL":      &c.Redis.URL,
		"BRINK_REDIS_PASSWORD": &c.Redis.Password,
		"BRINK_WEBHOOK_URL":    &c.Webhook.URL,
		"BRINK_WEBHOOK_SECRET": &c.Webhook.Secret,
		"BRINK_INGEST_TOKENS":  &c.IngestTokens,
		"BRINK_READ_TOKENS":    &c.ReadTokens,
		"BRINK_ADMIN_TOKENS":   &c.AdminTokens,
		"BRINK_METRICS_TOKENS": &c.MetricsTokens,
	}
}

func (s *Secret) readFile(variable string) error {
	path := os.Getenv(variable + "_FILE")
	if path == "" {
		return nil
	}
	if *s != "" {
		return fmt.Errorf("both %s and %[1]s_FILE are set: keep one", variable)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%s_FILE: %w", variable, err)
	}
	// An empty file must not switch a protection off.
	if *s = Secret(strings.TrimSpace(string(content))); *s == "" {
		return fmt.Errorf("%s_FILE: %s is empty", variable, path)
	}
	return nil
}

// List splits a secret at commas and white space.
func (s Secret) List() []string {
	return strings.FieldsFunc(string(s), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

// Secrets returns the passwords and tokens that no log or error may contain.
func (c Config) Secrets() []string {
	secrets := []string{string(c.NATS.Password), string(c.NATS.Token), string(c.Redis.Password), string(c.Webhook.URL), string(c.Webhook.Secret)}
	for _, tokens := range c.byVariable() {
		secrets = append(secrets, tokens.List()...)
	}
	for _, address := range append(c.NATS.URL.List(), string(c.Redis.URL)) {
		if u, err := url.Parse(address); err == nil && u.User != nil {
			password, ok := u.User.Password()
			if !ok && !strings.HasPrefix(u.Scheme, "redis") {
				password = u.User.Username() // NATS takes this as a token
			}
			secrets = append(secrets, password)
		}
	}
	return secrets
}

// Tokens lists the bearer tokens for each right. Each setting may hold
// several, so that one can be replaced without a pause.
type Tokens struct {
	IngestTokens  Secret `split_words:"true"`
	ReadTokens    Secret `split_words:"true"`
	AdminTokens   Secret `split_words:"true"`
	MetricsTokens Secret `split_words:"true"`
}

func (t Tokens) byVariable() map[string]Secret {
	return map[string]Secret{
		"BRINK_INGEST_TOKENS":  t.IngestTokens,
		"BRINK_READ_TOKENS":    t.ReadTokens,
		"BRINK_ADMIN_TOKENS":   t.AdminTokens,
		"BRINK_METRICS_TOKENS": t.MetricsTokens,
	}
}

// shortestToken is long enough that a random token cannot be guessed online.
const shortestToken = 16

func (t Tokens) checkTokens() error {
	for variable, secret := range t.byVariable() {
		tokens := secret.List()
		if secret != "" && len(tokens) == 0 {
			return fmt.Errorf("%s is set but holds no token", variable)
		}
		for i, token := range tokens {
			if len(token) < shortestToken || strings.ContainsFunc(token, func(r rune) bool { return r < '!' || r > '~' }) {
				return fmt.Errorf("token %d of %s must be at least %d printable ASCII characters: make one with `openssl rand -hex 24`",
					i+1, variable, shortestToken)
			}
		}
	}
	return nil
}
