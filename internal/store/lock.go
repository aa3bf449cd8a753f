package store

import (
	"context"
	"os"
	"runtime"
	"time"

	"github.com/gofrs/flock"
)

const lockPoll = time.Millisecond

// takeTurn returns when the store's lock is free for a reader or a writer, or at
// the deadline. It holds the side file's lock until release is called, so nobody
// can overtake the caller while bbolt takes the store's. Without that, overlapping
// readers could keep a writer out for ever.
//
// It only makes waiting short and fair, so a lock that cannot be had is skipped: in
// a read-only folder, or before any writer has made the side file.
func takeTurn(path string, writer bool, deadline time.Time) (release func()) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	flag := os.O_RDONLY
	if writer {
		flag |= os.O_CREATE
	}
	turn := flock.New(path+".lock", flock.SetFlag(flag), flock.SetPermissions(0o666))
	_, _ = turn.TryLockContext(ctx, lockPoll)

	// bbolt would try only every 50 ms. On Windows this lock is not bbolt's, and would bar its reads.
	if runtime.GOOS != "windows" {
		file := flock.New(path, flock.SetFlag(os.O_RDONLY))
		wait := file.TryRLockContext
		if writer {
			wait = file.TryLockContext
		}
		_, _ = wait(ctx, lockPoll)
		_ = file.Close()
	}
	return func() { _ = turn.Close() }
}
