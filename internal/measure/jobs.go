package measure

import (
	"hash/crc32"
	"math/rand/v2"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/profile"
)

const (
	heldOutOneIn = 6 // of the broadly drawn shapes
	nearOneIn    = 5 // of all fuzzed shapes, when the user named some
)

// Space says which shapes a run is about.
type Space struct {
	Layers []profile.Layer // the user's own; some fuzzed shapes lie near them
	Seed   uint64
	Bounds fuzzer.Bounds
}

// LayerJobs returns a job for each distinct shape among the layers.
func (sp Space) LayerJobs() []Job {
	var jobs []Job
	seen := map[conv.Shape]bool{}
	for _, l := range sp.Layers {
		if !seen[l.Shape] {
			seen[l.Shape] = true
			jobs = append(jobs, Job{Shape: l.Shape, Network: l.Network, Count: max(l.Count, 1), Layer: true})
		}
	}
	return jobs
}

// SampleSet returns n distinct fuzzed jobs, none of them a layer's shape or one
// of those to avoid. Equal arguments give equal sets on every machine.
func (sp Space) SampleSet(n int, avoid []profile.Sample) ([]Job, error) {
	d := sp.drawer(avoid)
	jobs := make([]Job, 0, n)
	for range n {
		job, err := d.draw()
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, job)
	}
	return jobs, nil
}

// drawer draws the fuzzed jobs of a space.
type drawer struct {
	fuzzer  *fuzzer.Fuzzer
	random  *rand.Rand
	centres []conv.Shape
	avoid   map[conv.Shape]bool
}

func (sp Space) drawer(avoid []profile.Sample) *drawer {
	d := &drawer{fuzzer: fuzzer.New(sp.Seed, sp.Bounds), random: rand.New(rand.NewPCG(sp.Seed, 1)), avoid: map[conv.Shape]bool{}}
	for _, l := range sp.Layers {
		d.avoid[l.Shape] = true
		if work(l.Shape) <= maxCentreWork {
			d.centres = append(d.centres, l.Shape)
		}
	}
	for _, s := range avoid {
		d.avoid[s.Shape] = true
	}
	return d
}

func (d *drawer) draw() (Job, error) {
	for {
		if job, err := d.drawAny(); err != nil || !d.avoid[job.Shape] {
			return job, err
		}
	}
}

func (d *drawer) drawAny() (Job, error) {
	if len(d.centres) > 0 && d.random.IntN(nearOneIn) == 0 {
		i := d.random.IntN(len(d.centres))
		if s, err := d.fuzzer.Near(d.centres[i]); err == nil {
			return Job{Shape: s}, nil
		}
		d.centres = append(d.centres[:i], d.centres[i+1:]...) // nothing is left near it
	}
	s, err := d.fuzzer.Next()
	// The shape alone decides, so that separate runs agree when they are merged.
	return Job{Shape: s, HeldOut: crc32.ChecksumIEEE([]byte(s.String()))%heldOutOneIn == 0}, err
}

// maxCentreWork keeps a huge layer from filling a run with huge neighbours.
const maxCentreWork = 5e9

// work is a rough cost of running s, in multiply-adds, known before any timing.
func work(s conv.Shape) float64 {
	const macsPerByte, lanes = 4, 8
	// General backends leave vector lanes idle on groups with few channels.
	idle := max(lanes/float64(s.M/s.Groups), 1)
	return s.MACs()*idle + macsPerByte*float64(tensorBytes(s))
}
