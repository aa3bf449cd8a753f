package store

import (
	"slices"

	"github.com/convtune/convtune/internal/decide/snapshot"
)

// shard is a shard's progress as it is stored.
type shard struct {
	snapshot.Shard
	payload string
}

func shardMessage(s *snapshot.Shard) message {
	return message{4: &s.Set, 5: &s.Index, 6: &s.Count, 7: &s.Done, 8: &s.Total}
}

// shards are sorted, and never changed in place.
type shards []shard

// find also reports whether the list knows as much progress as s has.
func (list shards) find(s snapshot.Shard) (at int, found, known bool) {
	at, found = slices.BinarySearchFunc(list, s, func(a shard, b snapshot.Shard) int { return snapshot.CompareShards(a.Shard, b) })
	return at, found, found && list[at].Done >= s.Done
}

// with keeps the furthest progress of each shard, so the order of merges leaves no trace.
func (list shards) with(payload string) (shards, error) {
	s := shard{payload: payload}
	_, err := shardMessage(&s.Shard).decode(payload)
	switch at, found, known := list.find(s.Shard); {
	case known:
		return list, err
	case found:
		return slices.Replace(slices.Clone(list), at, at+1, s), err
	default:
		return slices.Insert(slices.Clone(list), at, s), err
	}
}

// SetShard records how far a shard of the named profile has come.
func (tx *Tx) SetShard(name string, s snapshot.Shard) error {
	if _, err := tx.entry(name); err != nil {
		return err
	}
	return tx.putShard(name, shard{s, shardMessage(&s).encode()})
}

func (tx *Tx) putShard(name string, s shard) error {
	if _, _, known := tx.state.entries[name].shards.find(s.Shard); known {
		return nil
	}
	return tx.put(op{kind: opShard, profile: name, payload: s.payload})
}
