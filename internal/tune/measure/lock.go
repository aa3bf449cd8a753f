package measure

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// locker reserves parts of the machine by name, such as "core-3". Its locks end with the process.
//
// A part has two locks. The store's is exclusive among the runs on one store.
// The machine's is shared, and only tells any other run that the part is in use.
// A lock that the system cannot give is skipped, since it must not stop a run.
type locker struct {
	store  string   // its path, if there is one
	bootID string   // nodes of a cluster may share a store, but not their parts
	common []string // the files that bear the machine's locks
	held   []io.Closer
}

// take reserves a part, unless another run on the store has it. One that a run
// on another store has is taken only if share is set.
func (l *locker) take(name string, share bool) bool {
	before := len(l.held)
	if l.lockInStore(name) && (l.lockOnMachine(name) || share) {
		return true
	}
	l.releaseFrom(before)
	return false
}

func (l *locker) release() { l.releaseFrom(0) }

func (l *locker) releaseFrom(first int) {
	for _, lock := range l.held[first:] {
		_ = lock.Close() // at worst it is held until this process ends
	}
	l.held = l.held[:first]
}

// lockInStore locks a file in a folder beside the store, and reports false if another run has it.
func (l *locker) lockInStore(name string) bool {
	if l.store == "" {
		return true
	}
	store := l.store
	if target, err := filepath.EvalSymlinks(store); err == nil {
		store = target
	}
	path := filepath.Join(store+".cores", l.bootID+"-"+name)
	if !makeLockFile(path) {
		return true
	}
	// NFS gives an exclusive lock only on a file that is open for writing.
	// Elsewhere reading is enough, and may be all that another user's file allows.
	for _, flag := range []int{os.O_RDWR, os.O_RDONLY} {
		lock := flock.New(path, flock.SetFlag(flag))
		if locked, err := lock.TryLock(); err == nil {
			l.held = append(l.held, lock)
			return locked
		}
	}
	return true
}

// makeLockFile makes the file and its folder if need be, open to every user
// whatever the umask, and reports whether a plain file is there. Since anyone may
// write to the folder, it follows no link out of it.
func makeLockFile(path string) bool {
	folder := filepath.Dir(path)
	root, err := os.OpenRoot(filepath.Dir(folder))
	if err != nil {
		return false
	}
	defer root.Close()
	folder = filepath.Base(folder)
	if root.Mkdir(folder, 0o777) == nil {
		_ = root.Chmod(folder, 0o777|fs.ModeSticky) // some file systems have no modes
	}
	path = filepath.Join(folder, filepath.Base(path))
	if file, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
		_ = file.Chmod(0o666)
		_ = file.Close()
	}
	info, err := root.Lstat(path)
	return err == nil && info.Mode().IsRegular()
}
