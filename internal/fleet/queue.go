package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	helloSubject  = "convtune.hello"
	jobSubjects   = "convtune.jobs." // followed by a queue's name
	resultSubject = "convtune.results"
	jobStream     = "CONVTUNE_JOBS"
	resultStream  = "CONVTUNE_RESULTS"

	// ackWait is the number of heartbeats after which a silent agent counts as gone,
	// and the server hands its batch to another.
	ackWait = 10
	// retention is how long the server holds what an abandoned run left behind.
	retention = 7 * 24 * time.Hour
)

// createStreams creates both streams if need be, and returns the consumer of results.
func (c *Conn) createStreams(ctx context.Context) (jetstream.Consumer, error) {
	for name, subject := range map[string]string{jobStream: jobSubjects + "*", resultStream: resultSubject} {
		_, err := c.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: []string{subject}, Retention: jetstream.WorkQueuePolicy, MaxAge: retention,
		})
		if err != nil {
			return nil, fmt.Errorf("creating the stream %s: %w", name, err)
		}
	}
	return c.consumer(ctx, resultStream, "coordinator", resultSubject)
}

// consumer creates a durable consumer, or finds it again.
func (c *Conn) consumer(ctx context.Context, stream, name, subject string) (jetstream.Consumer, error) {
	return c.js.CreateOrUpdateConsumer(ctx, stream, jetstream.ConsumerConfig{
		Durable:           name,
		FilterSubject:     subject,
		AckPolicy:         jetstream.AckExplicitPolicy,
		AckWait:           ackWait * c.heartbeat,
		MaxAckPending:     -1,
		MaxWaiting:        1 << 16, // idle agents
		InactiveThreshold: retention,
	})
}

// clearJobs empties and removes every work queue.
func (c *Conn) clearJobs(ctx context.Context) error {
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

// publish returns once the server has stored the message.
func (c *Conn) publish(ctx context.Context, subject string, message any) error {
	data, err := json.Marshal(message)
	if err != nil {
		return err
	}
	_, err = c.js.Publish(ctx, subject, data)
	return err
}

// publishWithRetry reports whether the message arrived. It tries once even if ctx
// has ended, and then waits for an absent or full server while ctx lasts.
func (c *Conn) publishWithRetry(ctx context.Context, subject string, message any) bool {
	for try := 0; ; try++ {
		err := c.publish(context.WithoutCancel(ctx), subject, message)
		if err != nil && try == ackWait {
			c.warnf("still trying to publish to %s: %v", c.name, err)
		}
		if err == nil || !c.sleep(ctx, 1) {
			return err == nil
		}
	}
}

// backlog counts the messages that a consumer has yet to hand out or to see acknowledged.
func backlog(info *jetstream.ConsumerInfo) int { return int(info.NumPending) + info.NumAckPending }
