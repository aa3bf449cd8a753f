package measure

import (
	"math/rand/v2"
	"os"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"
)

// commonFiles are ones that any two processes of a machine are likely to have in
// common, and may open for reading. Most containers keep one of these namespaces.
var commonFiles = []string{"/tmp", "/proc/self/ns/user", "/proc/self/ns/time"}

// lockOnMachine takes a read lock on the name's byte of each common file, and
// reports whether no other run has one. That creates and writes nothing, so it
// needs no permission, and works on a read-only mount.
func (l *locker) lockOnMachine(name string) bool {
	const tries = 3
	first := len(l.held)
	for try := 1; ; try++ {
		alone := true
		for _, path := range l.common {
			if file, err := os.Open(path); err == nil {
				l.held = append(l.held, file)
				alone = lockByte(file, int64(xxhash.Sum64String("convtune "+name)>>2)) && alone
			}
		}
		if alone || try == tries {
			return alone
		}
		// Two runs that start together may each have seen the other.
		l.releaseFrom(first)
		time.Sleep(rand.N(2 * time.Millisecond))
	}
}

// lockByte takes a read lock, and reports whether it is the only one.
func lockByte(file *os.File, offset int64) bool {
	read, write := unix.Flock_t{Type: unix.F_RDLCK, Start: offset, Len: 1}, unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	if unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &read) != nil || unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &write) != nil {
		return true
	}
	return write.Type == unix.F_UNLCK
}
