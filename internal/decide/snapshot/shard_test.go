package snapshot

import (
	"strings"
	"testing"
)

func TestShardGaps(t *testing.T) {
	for _, tt := range []struct {
		shards []Shard
		want   string
	}{
		{[]Shard{{"a", 0, 2, 5, 5}, {"a", 1, 2, 5, 5}}, ""},
		{[]Shard{{"a", 0, 1, 9, 9}, {"a", 1, 2, 1, 5}}, ""},
		{[]Shard{{"a", 0, 1, 1, 9}, {"a", 0, 2, 5, 5}, {"a", 1, 2, 4, 4}}, ""},
		{[]Shard{{"a", 0, 1, 9, 9}, {"b", 1, 2, 5, 5}}, "missing: 0"},
		{[]Shard{{"a", 0, 2, 5, 5}, {"b", 1, 2, 5, 5}}, "of 2 different sets"},
	} {
		got := strings.Join((&Profile{Shards: tt.shards}).ShardGaps(), "\n")
		if !strings.Contains(got, tt.want) || tt.want == "" && got != "" {
			t.Errorf("%v: got %q, want %q", tt.shards, got, tt.want)
		}
	}
}
