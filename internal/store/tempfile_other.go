//go:build !linux

package store

func newTempFile(store string) tempFile { return namedTempFile(store) }
