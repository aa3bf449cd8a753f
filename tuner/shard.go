package tuner

import (
	"crypto/sha256"
	"fmt"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// shard is a run's share of a set of shapes. Its progress is stored with the
// times, so that an import can tell what is missing however the run ended.
type shard struct {
	snapshot.Shard
	jobs    []measure.Job
	pending map[profile.Shape]bool
}

// shard deals the jobs in turn, so that the shares differ by at most one job and
// each gets its part of a network's costly layers.
func (c Config) shard(shapes measure.ShapeDistribution, known []profile.Sample) (*shard, error) {
	jobs, err := shapes.SharedSet(*c.Samples)
	if err != nil {
		return nil, err
	}
	if len(jobs) < c.Shards {
		return nil, fmt.Errorf("%w: %d shapes can't make %d shards", ErrConfig, len(jobs), c.Shards)
	}
	s := &shard{Shard: snapshot.Shard{Index: c.Shard, Count: c.Shards}, pending: map[profile.Shape]bool{}}
	set := sha256.New()
	for _, b := range shapes.Backends { // with another backend, no shard is finished
		fmt.Fprintln(set, b.Name)
	}
	for i, job := range jobs {
		if fmt.Fprintln(set, job.Shape); i%c.Shards == c.Shard {
			s.jobs, s.pending[job.Shape] = append(s.jobs, job), true
		}
	}
	s.Set, s.Total = fmt.Sprintf("%.8x", set.Sum(nil)), len(s.pending)
	for _, sample := range known {
		if measure.Missing(sample, shapes.Backends) == nil {
			s.record(sample)
		}
	}
	return s, nil
}

func (s *shard) record(samples ...profile.Sample) {
	for _, sample := range samples {
		delete(s.pending, sample.Key())
	}
	s.Done = s.Total - len(s.pending)
}
