package store

import (
	"context"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const lockPoll = time.Millisecond

// queue takes the side file's lock, which the caller holds until it has the
// store's own. Without it, overlapping readers could keep a writer out for ever.
// It only makes waiting fair, so it is skipped where it cannot be had: in a
// read-only folder, or before any writer has made the side file.
func queue(path string, create bool, deadline time.Time) (leave func()) {
	flag := os.O_RDONLY
	if create {
		flag |= os.O_CREATE
	}
	turn := flock.New(path+".lock", flock.SetFlag(flag), flock.SetPermissions(0o666))
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	_, _ = turn.TryLockContext(ctx, lockPoll)
	return func() { _ = turn.Close() }
}
