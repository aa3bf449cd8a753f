package store

import (
	"context"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const lockPoll = time.Millisecond

// lockQueue waits for the lock of the .lock file until ctx ends, and holds it until release
// is called, so nobody can overtake the caller while it waits for the store's.
// Without that, overlapping readers could keep a writer out for ever.
//
// It only makes waiting fair, so a lock that cannot be had is skipped: in a
// read-only folder, or before any writer has made the .lock file.
func lockQueue(ctx context.Context, path string, writer bool) (release func()) {
	create := 0
	if writer {
		create = os.O_CREATE
	}
	// On NFS an exclusive lock needs write access, which another user's file may not give.
	for _, access := range []int{os.O_RDWR, os.O_RDONLY} {
		queue := flock.New(path+".lock", flock.SetFlag(access|create), flock.SetPermissions(0o666))
		if locked, _ := queue.TryLockContext(ctx, lockPoll); locked {
			return func() { _ = queue.Close() }
		}
	}
	return func() {}
}
