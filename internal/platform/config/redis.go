package config

import (
	"context"
	"errors"
	"log/slog"

	"github.com/redis/go-redis/v9"

	"github.com/brink-rl/brink/internal/pipeline/journal"
)

// Redis says how to reach the Redis server that holds the journals.
type Redis struct {
	URL      Secret // redis://, rediss:// or unix://; may hold credentials
	User     string
	Password Secret
	TLS      ClientTLS
}

func (r Redis) check() error {
	if r.URL == "" {
		return nil
	}
	_, err := r.options()
	return err
}

func (r Redis) options() (*redis.Options, error) {
	options, err := redis.ParseURL(string(r.URL))
	if err != nil || !wellFormed(string(r.URL)) { // err would quote the URL
		return nil, errors.New("BRINK_REDIS_URL must look like redis://host:6379/0, or rediss://host:6379/0 for TLS. " +
			"Percent-encode a password in it, or use BRINK_REDIS_PASSWORD")
	}
	if r.User != "" {
		options.Username = r.User
	}
	if r.Password != "" {
		options.Password = string(r.Password)
	}
	secure, err := r.TLS.config("BRINK_REDIS_TLS")
	if err != nil {
		return nil, err
	}
	if secure != nil {
		if options.TLSConfig == nil {
			return nil, errors.New("BRINK_REDIS_TLS_* is set, so BRINK_REDIS_URL must begin with rediss://")
		}
		secure.ServerName = options.TLSConfig.ServerName
		options.TLSConfig = secure
	}
	return options, nil
}

// Open returns the journals' store. A Redis that is down is no error, since a
// service must be able to start before it; one that refuses Brink is.
func (r Redis) Open(ctx context.Context, log *slog.Logger) (*journal.Store, error) {
	options, err := r.options()
	if err != nil {
		return nil, err
	}
	return journal.OpenRedis(ctx, options, log)
}
