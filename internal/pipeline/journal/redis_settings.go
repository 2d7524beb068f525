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

// errUnfit is returned by every call while the server is one on which journals cannot work.
var errUnfit = errors.New("this Redis server cannot hold Brink's journals")

// checkFirstContact returns the errors that waiting for the server would not mend.
func (r *redisBackend) checkFirstContact(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	err := r.client.Ping(ctx).Err()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || redis.IsAuthError(err) {
		return fmt.Errorf("connect to Redis (check its credentials and certificates): %w", err)
	}
	if errors.Is(err, errUnfit) {
		return err
	}
	return nil
}

// checkServer runs on each new connection, since the server may have started
// after Brink or been replaced. It asks INFO, because hosted servers tend to forbid CONFIG.
func (r *redisBackend) checkServer(ctx context.Context, conn *redis.Conn) error {
	info := redis.NewInfoCmd(ctx, "info")
	if err := conn.Process(ctx, info); redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown command") {
		r.warned.Do(func() { r.log.Warn("cannot ask Redis for its settings; going on without the check", "error", err) })
		return nil
	} else if err != nil {
		return err
	}
	if fault := faultOf(info); fault != "" {
		// go-redis strips one layer from this hook's errors.
		return fmt.Errorf("%w", fmt.Errorf("%w: %s", errUnfit, fault))
	}
	if info.Item("Persistence", "aof_enabled") == "0" {
		r.warned.Do(func() {
			r.log.Warn("Redis has appendonly off, so after it restarts models are rebuilt from their streams; set appendonly yes")
		})
	}
	return nil
}

// faultOf says what is wrong with a server and how to mend it, or returns "".
func faultOf(info *redis.InfoCmd) string {
	version, policy := info.Item("Server", "redis_version"), info.Item("Memory", "maxmemory_policy")
	majorText, _, _ := strings.Cut(version, ".")
	major, err := strconv.Atoi(majorText)
	switch {
	case err == nil && major < 7:
		return fmt.Sprintf("it has version %s, and Brink needs 7 or later", version)
	case info.Item("Cluster", "cluster_enabled") == "1":
		return "it is in cluster mode, and Brink needs a single primary"
	case info.Val()["Sentinel"] != nil:
		return "it is a Sentinel: set BRINK_REDIS_URL to the primary"
	case info.Item("Replication", "role") == "slave":
		return "it is a replica: set BRINK_REDIS_URL to the primary"
	case policy != "" && policy != "noeviction" && info.Item("Memory", "maxmemory") != "0":
		// Even the volatile-* policies do harm: they drop leases and staged snapshots.
		return fmt.Sprintf("its maxmemory-policy is %s, so it would drop them when full: set that to noeviction", policy)
	}
	return ""
}
