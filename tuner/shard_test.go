package tuner

import (
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

func TestShardsPartitionTheSet(t *testing.T) {
	const samples = 30
	shapes := measure.ShapeDistribution{Seed: 1}
	set := testutil.Must(shapes.SharedSet(samples))
	for count := 1; count <= 12; count++ {
		dealt := map[profile.Shape]int{}
		for index := range count {
			share := testutil.Must(Config{Samples: new(samples), Shard: index, Shards: count}.shard(shapes, nil)).jobs
			if extra := len(share) - samples/count; extra != 0 && extra != 1 {
				t.Fatalf("shard %d/%d has %d of %d jobs", index, count, len(share), samples)
			}
			for _, job := range share {
				dealt[job.Shape]++
			}
		}
		for _, job := range set {
			if dealt[job.Shape] != 1 || len(dealt) != samples {
				t.Fatalf("%d shards hold %d shapes, and %v %d times", count, len(dealt), job.Shape, dealt[job.Shape])
			}
		}
	}
}
