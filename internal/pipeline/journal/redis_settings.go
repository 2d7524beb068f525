package journal

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// admit refuses a server on which journals cannot work, and warns of one on
// which they would be rebuilt more often than anyone wants. It asks INFO,
// because hosted servers tend to forbid CONFIG.
func (r *redisBackend) admit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	info := r.client.InfoMap(ctx)
	if err := info.Err(); err != nil {
		if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || redis.IsAuthError(err) {
			return fmt.Errorf("connect to Redis (check its credentials and certificates): %w", err)
		}
		r.log.Warn("cannot ask Redis for its settings; going on without the check", "error", err)
		return nil
	}

	version := info.Item("Server", "redis_version")
	major, _, _ := strings.Cut(version, ".")
	if n, err := strconv.Atoi(major); err == nil && n < 7 {
		return fmt.Errorf("the Redis server has version %s, and Brink needs 7 or later", version)
	}
	if info.Item("Cluster", "cluster_enabled") == "1" {
		return errors.New("the Redis server is in cluster mode, and Brink needs a single primary")
	}
	// Even the volatile-* policies do harm: they drop leases and staged snapshots.
	policy := info.Item("Memory", "maxmemory_policy")
	if policy != "" && policy != "noeviction" && info.Item("Memory", "maxmemory") != "0" {
		return fmt.Errorf("the Redis server would drop journals when full (maxmemory-policy is %s): set maxmemory-policy to noeviction", policy)
	}
	if info.Item("Persistence", "aof_enabled") == "0" {
		r.log.Warn("Redis has appendonly off, so after it restarts models are rebuilt from their streams; set appendonly yes")
	}
	return nil
}
