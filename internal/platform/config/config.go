// Package config reads the services' settings from BRINK_* variables, and
// opens the connections that they describe.
package config

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/kelseyhightower/envconfig"
)

// Config holds every setting. A variable's name follows from the path to its
// field, as in BRINK_NATS_URL. No field has an `envconfig` tag, because that
// would make envconfig read the name without the prefix as well.
type Config struct {
	Listen string `default:"127.0.0.1:8420"`
	Data   string // the embedded stores' folder; empty for the command's default

	NATS  NATS
	Redis Redis
	TLS   KeyPair // of the HTTP server
	Log   Log

	Webhook Webhook

	Stream Stream
	// MaxBacklog is how many stream positions a model's stages may be behind before ingest answers 429.
	MaxBacklog uint64 `split_words:"true" default:"4096"`
	// MinFreeBytes is kept free on the disk of the embedded stores.
	MinFreeBytes Bytes `split_words:"true" default:"256MiB"`

	Tokens
}

// Stream shapes each model's stream of batches.
type Stream struct {
	Replicas int   // 0 for three on a cluster, and one elsewhere
	MaxBytes Bytes `split_words:"true"` // 0 for the NATS server's limit
}

// Bytes is a size, written as in 512MiB or 10GB.
type Bytes uint64

// Decode implements envconfig.Decoder.
func (b *Bytes) Decode(text string) error {
	size, err := humanize.ParseBytes(text)
	*b = Bytes(size)
	return err
}

// Log says what is logged and how.
type Log struct {
	Level  slog.Level
	Format string // text or json; empty for text on a terminal and json elsewhere
}

// Load reads the environment. An empty variable counts as one that is not set.
func Load() (Config, error) {
	// Templates leave variables empty. envconfig would let that override a
	// default, and an empty address means every interface.
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); value == "" && strings.HasPrefix(name, "BRINK_") {
			os.Unsetenv(name)
		}
	}

	var c Config
	if err := envconfig.Process("brink", &c); err != nil {
		if bad, ok := errors.AsType[*envconfig.ParseError](err); ok {
			return Config{}, fmt.Errorf("%s=%q is not a valid %s: %w", bad.KeyName, bad.Value, bad.TypeName, bad.Err)
		}
		return Config{}, err
	}
	for name, secret := range c.secretVariables() {
		if err := secret.readFile(name); err != nil {
			return Config{}, err
		}
	}
	if err := errors.Join(c.Log.check(), c.checkTokens(), c.TLS.check("BRINK_TLS"), c.NATS.check(), c.Redis.check(), c.Webhook.check()); err != nil {
		return Config{}, err
	}
	return c, nil
}

func (l Log) check() error {
	if l.Format != "" && l.Format != "text" && l.Format != "json" {
		return fmt.Errorf("BRINK_LOG_FORMAT=%q must be text or json", l.Format)
	}
	return nil
}
