package journal

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// OpenRedis returns a store on a Redis server, version 7 or later. It fails if
// the server refuses the credentials or cannot hold journals safely. It does
// not fail if the server is down: calls do, until a server that is fit is back.
func OpenRedis(ctx context.Context, options *redis.Options, log *slog.Logger) (*Store, error) {
	r := &redisBackend{channel: "brink:commits:" + strconv.Itoa(options.DB), log: log} // channels span databases
	own := *options
	own.ContextTimeoutEnabled = true
	own.DialerRetries = 1 // callers retry, and must hear of an outage soon
	own.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	own.OnConnect = r.checkServer
	r.client = redis.NewClient(&own)
	if err := r.checkFirstContact(ctx); err != nil {
		r.client.Close()
		return nil, err
	}

	commits := newSignals()
	listening, stop := context.WithCancel(context.WithoutCancel(ctx))
	r.stop, r.subscription = stop, r.client.Subscribe(listening)
	r.listener.Go(func() { r.listen(listening, commits) })
	store := &Store{backend: r, commits: commits}
	r.listener.Go(func() { store.sweep(listening) })
	return store, nil
}

// redisBackend keeps a journal under five keys, brink:{NAME}:PART:
//
//	lease     the fence, which expires
//	manifest  the manifest
//	changes   a stream, whose ids are the record numbers
//	snapshot  a hash of chunks
//	staged    the next snapshot, which expires if its writer dies
type redisBackend struct {
	client  *redis.Client
	channel string // announces the name of each journal that changes
	log     *slog.Logger
	warned  sync.Once // of the server's settings

	subscription *redis.PubSub
	listener     sync.WaitGroup
	stop         context.CancelFunc
}

func key(name, part string) string { return "brink:{" + name + "}:" + part }

// keys is in the order that the scripts expect.
func keys(name string) []string {
	return []string{key(name, "lease"), key(name, "manifest"), key(name, "changes"), key(name, "snapshot"), key(name, "staged")}
}

var (
	//go:embed lua/hold.lua
	holdSource string
	//go:embed lua/attend.lua
	attendSource string
	//go:embed lua/stage.lua
	stageSource string
	//go:embed lua/swap.lua
	swapSource string

	holdScript   = redis.NewScript(holdSource)
	attendScript = redis.NewScript(attendSource)
	stageScript  = redis.NewScript(stageSource)
	swapScript   = redis.NewScript(swapSource)
)

// listen turns the one subscription into signals for all followers. go-redis
// subscribes again whenever it reconnects.
func (r *redisBackend) listen(ctx context.Context, commits *signals) {
	if err := r.subscription.Subscribe(ctx, r.channel); err != nil {
		r.log.Debug("not yet subscribed to Redis", "error", err)
	}
	for message := range r.subscription.Channel() {
		commits.notify(message.Payload)
	}
}

func (r *redisBackend) hold(ctx context.Context, leases []Lease, ttl time.Duration, take bool) (refused []Lease, err error) {
	keys, arguments := make([]string, len(leases)), []any{ttl.Milliseconds(), take}
	for i, lease := range leases {
		keys[i], arguments = key(lease.Journal, "lease"), append(arguments, lease.Fence)
	}
	indices, err := holdScript.Run(ctx, r.client, keys, arguments...).Int64Slice()
	for _, i := range indices {
		refused = append(refused, leases[i])
	}
	return refused, fromRedis(err)
}

func (r *redisBackend) attend(ctx context.Context, group, member string, ttl time.Duration) ([]string, error) {
	members, err := attendScript.Run(ctx, r.client, []string{key(group, "members")}, member, ttl.Milliseconds()).StringSlice()
	return members, fromRedis(err)
}

// read takes the manifest before the changes, so that it finds all the changes
// that the manifest promises unless a snapshot comes between, which the Store
// checks before it calls a change missing. MULTI would be refused at maxmemory.
func (r *redisBackend) read(ctx context.Context, name string, after uint64, limit int) ([]byte, [][]byte, error) {
	pipe := r.client.Pipeline()
	manifest := pipe.Get(ctx, key(name, "manifest"))
	entries := &redis.XMessageSliceCmd{}
	if limit > 0 {
		entries = pipe.XRangeN(ctx, key(name, "changes"), strconv.FormatUint(after+1, 10), "+", int64(limit))
	}
	_, err := pipe.Exec(ctx)
	if errors.Is(err, redis.Nil) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, fromRedis(err)
	}
	var changes [][]byte
	for _, entry := range entries.Val() {
		change, _ := entry.Values["change"].(string)
		changes = append(changes, []byte(change))
	}
	return []byte(manifest.Val()), changes, nil
}

func (r *redisBackend) manifests(ctx context.Context, names []string) ([][]byte, error) {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = key(name, "manifest")
	}
	values, err := r.client.MGet(ctx, keys...).Result()
	manifests := make([][]byte, len(values))
	for i, value := range values {
		text, _ := value.(string)
		manifests[i] = []byte(text)
	}
	return manifests, fromRedis(err)
}

func (r *redisBackend) chunk(ctx context.Context, name string, index int) ([]byte, error) {
	chunk, err := r.client.HGet(ctx, key(name, "snapshot"), strconv.Itoa(index)).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	return chunk, fromRedis(err)
}

func (r *redisBackend) stage(ctx context.Context, lease Lease, index int, chunk []byte) error {
	return outcome(stageScript.Run(ctx, r.client, keys(lease.Journal), lease.Fence, index, chunk))
}

func (r *redisBackend) swap(ctx context.Context, u update) error {
	return outcome(swapScript.Run(ctx, r.client, keys(u.lease.Journal),
		u.lease.Fence, u.old, u.new, u.change, u.number, u.chunks, u.keepFrom, r.channel, u.lease.Journal))
}

// outcome translates the word with which a script answers.
func outcome(answer *redis.Cmd) error {
	switch answer.Val() {
	case "fenced":
		return ErrFenced
	case "raced":
		return errRaced
	}
	return fromRedis(answer.Err())
}

func (r *redisBackend) remove(ctx context.Context, name string) error {
	if err := r.client.Unlink(ctx, keys(name)...).Err(); err != nil {
		return fromRedis(err)
	}
	return fromRedis(r.client.Publish(ctx, r.channel, name).Err())
}

func (r *redisBackend) ping(ctx context.Context) error { return fromRedis(r.client.Ping(ctx).Err()) }

func (r *redisBackend) close() error {
	r.stop()
	err := errors.Join(r.subscription.Close(), r.client.Close())
	r.listener.Wait()
	return err
}

func fromRedis(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.IsOOMError(err):
		return fmt.Errorf("the journals' Redis is full; raise its maxmemory or delete a model: %w", err)
	}
	return fmt.Errorf("the journals' Redis: %w", err)
}
