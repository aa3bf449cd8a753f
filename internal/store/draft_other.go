//go:build !linux

package store

func newDraft(store string) draft { return namedDraft(store) }
