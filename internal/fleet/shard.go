package fleet

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/convtune/convtune/internal/measure"
)

// Shard is one of Count disjoint shares of a set of shapes. Index counts from 0.
type Shard struct{ Index, Count int }

// ParseShard reads I/K.
func ParseShard(text string) (Shard, error) {
	i, k, _ := strings.Cut(text, "/")
	index, errI := strconv.Atoi(i)
	count, errK := strconv.Atoi(k)
	switch {
	case errI != nil || errK != nil || count < 1:
		return Shard{}, errors.New("must be I/K, such as 0/8 for the first of eight")
	case index < 0 || index >= count:
		return Shard{}, fmt.Errorf("shards count from 0, so I must be from 0 to %d", count-1)
	}
	return Shard{index, count}, nil
}

// Take returns the shard's jobs. They are dealt in turn, so that the shares differ
// by at most one job and each gets its part of a network's costly layers.
func (s Shard) Take(jobs []measure.Job) (share []measure.Job) {
	for i, job := range jobs {
		if i%s.Count == s.Index {
			share = append(share, job)
		}
	}
	return share
}
