//go:build !linux

package measure

var commonFiles []string

// lockOnMachine has nothing to do, since workers are not pinned here.
func (*locker) lockOnMachine(string) bool { return true }
