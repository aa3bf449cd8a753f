package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/convtune/convtune/profile"
)

const (
	heartbeatSubject = "convtune.hello"
	jobSubjects      = "convtune.jobs." // followed by a queue's name
	resultSubject    = "convtune.results"
	jobStream        = "CONVTUNE_JOBS"
	resultStream     = "CONVTUNE_RESULTS"

	// ackWait is the number of heartbeats after which a silent agent counts as gone,
	// and the server hands its batch to another.
	ackWait = 10
	// retention is how long the server holds what an abandoned run left behind.
	retention = 7 * 24 * time.Hour
	// minReservation and maxReservation bound a stream's max_bytes, where the account requires one.
	minReservation, maxReservation = 1 << 10, 64 << 20
)

// streams is what the server has granted to the coordinator.
type streams struct {
	results  jetstream.Consumer
	storage  jetstream.StorageType // of the jobs
	maxBytes int64                 // of the smaller stream
}

// createStreams creates both streams and the consumer of results, or finds them again.
func (c *Conn) createStreams(ctx context.Context) (streams, error) {
	account, err := c.js.AccountInfo(ctx)
	if err != nil {
		return streams{}, err
	}
	jobs, err := c.createStream(ctx, account, jobStream, jobSubjects+"*")
	if err != nil {
		return streams{}, fmt.Errorf("creating the stream %s: %w", jobStream, err)
	}
	results, err := c.createStream(ctx, account, resultStream, resultSubject)
	if err != nil {
		return streams{}, fmt.Errorf("creating the stream %s: %w", resultStream, err)
	}
	s := streams{storage: jobs.Storage, maxBytes: unlimited}
	if jobs.MaxBytes > 0 {
		s.maxBytes = min(jobs.MaxBytes, results.MaxBytes)
	}
	s.results, err = c.consumer(ctx, resultStream, "coordinator", resultSubject)
	return s, err
}

// createStream takes files if it can, and else memory. Where it must reserve storage,
// it asks for a quarter of the quota, and then for less until the server agrees.
func (c *Conn) createStream(ctx context.Context, account *jetstream.AccountInfo, name, subject string) (jetstream.StreamConfig, error) {
	tier, replicas := tierOf(account)
	config := jetstream.StreamConfig{
		Name: name, Subjects: []string{subject}, Replicas: replicas,
		Retention: jetstream.WorkQueuePolicy, Discard: jetstream.DiscardNew, MaxAge: retention,
	}
	storages := []jetstream.StorageType{jetstream.FileStorage, jetstream.MemoryStorage}
	var kept int64 // a smaller max_bytes would drop messages
	if old, err := c.js.Stream(ctx, name); err == nil {
		storages, kept = []jetstream.StorageType{old.CachedInfo().Config.Storage}, int64(old.CachedInfo().State.Bytes)
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return config, err
	}

	var refusal error
	for _, config.Storage = range storages {
		sizes := []int64{0}
		if limit, _ := quota(tier, config.Storage); tier.Limits.MaxBytesRequired {
			sizes = []int64{max(min(limit/4, maxReservation), minReservation, kept)}
			for size := sizes[0] / 2; size >= minReservation; size /= 2 {
				sizes = append(sizes, size)
			}
		}
		for _, config.MaxBytes = range sizes {
			_, err := c.js.CreateOrUpdateStream(ctx, config)
			if err = c.nameLimit(err); !errors.Is(err, errFull) {
				return config, err
			}
			refusal = cmp.Or(refusal, err)
		}
	}
	return config, refusal
}

// consumer creates a durable consumer, or finds it again.
func (c *Conn) consumer(ctx context.Context, stream, name, subject string) (jetstream.Consumer, error) {
	consumer, err := c.js.CreateOrUpdateConsumer(ctx, stream, jetstream.ConsumerConfig{
		Durable:           name,
		FilterSubject:     subject,
		AckPolicy:         jetstream.AckExplicitPolicy,
		AckWait:           ackWait * c.interval,
		MaxAckPending:     -1,
		MaxWaiting:        1 << 16, // idle agents
		InactiveThreshold: retention,
	})
	return consumer, c.nameLimit(err)
}

// removeQueues empties and removes every work queue.
func (c *Conn) removeQueues(ctx context.Context) error {
	stream, err := c.js.Stream(ctx, jobStream)
	if err != nil {
		return err
	}
	queues := stream.ConsumerNames(ctx)
	for name := range queues.Name() {
		if err := stream.DeleteConsumer(ctx, name); err != nil {
			return err
		}
	}
	if err := queues.Err(); err != nil {
		return err
	}
	return stream.Purge(ctx)
}

// removeQueue empties and removes one work queue.
func (c *Conn) removeQueue(ctx context.Context, name string) error {
	stream, err := c.js.Stream(ctx, jobStream)
	if err != nil {
		return err
	}
	if err := stream.DeleteConsumer(ctx, name); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(jobSubjects+name))
}

// publish returns once the server has stored the message.
func (c *Conn) publish(ctx context.Context, subject string, message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if _, err = c.js.Publish(ctx, subject, data); err != nil {
		return fmt.Errorf("publishing to %s: %w", subject, c.nameLimit(err))
	}
	return nil
}

// probe publishes a result of about this size, to learn whether an agent could.
// It belongs to no run, so any coordinator drops it.
func (c *Conn) probe(ctx context.Context, size int64) error {
	message := struct {
		result
		Padding string `json:"padding"`
	}{result: result{Class: machineClass{Machine: profile.Machine{CPU: "probe"}, Backends: []profile.Backend{{Name: "probe"}}}}}
	message.Padding = strings.Repeat(" ", int(max(size-encodedSize(message), 0)))
	return c.publish(ctx, resultSubject, message)
}
