package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/brink-rl/brink/pkg/api"
)

// The sizes of streams on an account that demands one for each. They suit an
// account of roomyAccount bytes or more, and shrink in proportion on a smaller one.
const (
	roomyAccount  = 16 << 30
	logBytes      = 1 << 30
	alertBytes    = 64 << 20
	registryBytes = 64 << 20
	smallestBytes = 1 << 20
)

// CreateStream creates a stream, or brings one that exists into line with the
// config. It sets the replicas. NATS reserves a stream's MaxBytes, so a config
// that has none is given the size only where the account demands one.
func (b *Bus) CreateStream(ctx context.Context, config jetstream.StreamConfig, size int64) (stream jetstream.Stream, err error) {
	err = b.create(ctx, size, func(ctx context.Context, replicas int, size int64) (err error) {
		sized := config
		sized.Replicas, sized.MaxBytes = replicas, cmp.Or(config.MaxBytes, size)
		stream, err = b.js.CreateOrUpdateStream(ctx, sized)
		return err
	})
	return stream, err
}

// CreateObjectStore opens a bucket of objects, which it creates if need be as CreateStream would.
func (b *Bus) CreateObjectStore(ctx context.Context, bucket string, size int64) (objects jetstream.ObjectStore, err error) {
	err = b.create(ctx, size, func(ctx context.Context, replicas int, size int64) (err error) {
		if objects, err = b.js.ObjectStore(ctx, bucket); errors.Is(err, jetstream.ErrBucketNotFound) {
			objects, err = b.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: bucket, Replicas: replicas, MaxBytes: size})
		}
		return err
	})
	return objects, err
}

// create calls makeStream with the replicas and the size that NATS takes. A size of 0 is no limit.
func (b *Bus) create(ctx context.Context, size int64, makeStream func(ctx context.Context, replicas int, size int64) error) error {
	return b.call(ctx, func(ctx context.Context) error {
		account, err := b.js.AccountInfo(ctx)
		if err != nil {
			return err
		}
		replicas := b.options.Replicas
		if replicas == 0 && b.conn.ConnectedClusterName() != "" {
			// Three copies lose nothing with one node. A lone leaf node names a cluster too, and refuses them.
			if err := makeStream(ctx, 3, requiredSize(account, 3, size)); codeOf(err) != codeNotClustered {
				return err
			}
		}
		replicas = max(replicas, 1)
		return makeStream(ctx, replicas, requiredSize(account, replicas, size))
	})
}

// requiredSize fits a size to an account's limits, or returns 0 if the account demands none.
func requiredSize(account *jetstream.AccountInfo, replicas int, size int64) int64 {
	limits, room := account.Limits, account.Limits.MaxStore/int64(replicas)
	if tier, ok := account.Tiers[fmt.Sprint("R", replicas)]; ok {
		limits, room = tier.Limits, tier.Limits.MaxStore
	}
	if !limits.MaxBytesRequired {
		return 0
	}
	if room > 0 && room < roomyAccount {
		size = max(int64(float64(size)*float64(room)/roomyAccount), smallestBytes)
	}
	if limits.StoreMaxStreamBytes > 0 {
		size = min(size, limits.StoreMaxStreamBytes)
	}
	return size
}

// resize sets a stream's limit to what choose returns, given the present limit, which is negative for none.
func (b *Bus) resize(ctx context.Context, stream string, choose func(limit, used int64) int64) error {
	info, err := b.info(ctx, stream)
	if err != nil {
		return err
	}
	config := info.Config
	config.MaxBytes = choose(config.MaxBytes, int64(info.State.Bytes))
	if config.MaxBytes == info.Config.MaxBytes {
		return nil
	}
	return b.call(ctx, func(ctx context.Context) error {
		_, err := b.js.UpdateStream(ctx, config)
		return err
	})
}

// ApplyLimit gives a stream that exists the size limit in the options, if they have one.
func (l Log) ApplyLimit(ctx context.Context) error {
	wanted := l.bus.options.MaxBytes
	if wanted <= 0 {
		return nil
	}
	return l.bus.resize(ctx, l.stream, func(limit, used int64) int64 {
		// JetStream meets a limit below the present size by dropping messages.
		if raises := limit > 0 && limit < wanted; raises || used < wanted/2 {
			return wanted
		}
		return limit
	})
}

func (b *Bus) createStreams(ctx context.Context, record Record) error {
	batches, alerts, description := b.Log(record.ID), b.Alerts(record.ID), "Brink model "+record.Name
	// No limit of age or of messages for a subject: either would drop batches even under DiscardNew.
	_, err := b.CreateStream(ctx, jetstream.StreamConfig{
		Name: batches.stream, Description: description, Subjects: []string{batches.subject},
		Discard: jetstream.DiscardNew, MaxBytes: b.options.MaxBytes, DenyDelete: true, AllowDirect: true,
	}, logBytes)
	if err != nil {
		return err
	}
	_, err = b.CreateStream(ctx, jetstream.StreamConfig{
		Name: alerts.stream, Description: description, Subjects: []string{alerts.subject, alerts.markSubject},
		MaxMsgsPerSubject: api.KeptAlerts, AllowRollup: true, AllowDirect: true,
	}, alertBytes)
	if err != nil {
		return err
	}
	_, err = b.Objects(Forecasts, record.ID).Prepare(ctx, 0)
	return err
}

func (b *Bus) purge(ctx context.Context, name string, which jetstream.StreamPurgeOpt) error {
	stream, err := b.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, which)
}

// removeStreams deletes every stream and bucket whose name ends in a model's id.
func (b *Bus) removeStreams(ctx context.Context, id string) error {
	return b.call(ctx, func(ctx context.Context) error {
		var own []string
		names := b.js.StreamNames(ctx)
		for name := range names.Name() {
			if strings.HasSuffix(name, "_"+id) {
				own = append(own, name)
			}
		}
		failures := names.Err()
		for _, name := range own {
			if err := b.js.DeleteStream(ctx, name); !errors.Is(err, jetstream.ErrStreamNotFound) {
				failures = errors.Join(failures, err)
			}
		}
		return failures
	})
}
