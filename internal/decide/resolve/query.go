package resolve

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// Query says whose answers are wanted. Fields left at zero leave the choice open.
type Query struct {
	Machine  profile.Machine // the one that will run the convolutions, unless CPU names another
	CPU      string
	Backends Backends
	Profile  string
	// Default names the profile if Profile does not, unless it is for another CPU or
	// workload, or has none of the backends.
	Default string
	// Seniority, if given, keeps one of the machine's profiles ahead of later ones that suit no better.
	Seniority snapshot.Seniority
	Threads   int
	Layout    *conv.Layout

	// Workload is the default where it is silent, unless the profile is named. Its
	// Device may also be a model's name.
	workload.Workload
	// AnyWorkload lets a store's only profile answer where Workload is silent. It is
	// for showing a profile, and not for deciding.
	AnyWorkload bool
}

func (q Query) check() error {
	switch {
	case q.Threads < 0:
		return fmt.Errorf("%w: threads is %d, but must be at least 1", snapshot.ErrMismatch, q.Threads)
	case q.CPU != "" && len(machine.ModelWords(q.CPU)) == 0:
		return fmt.Errorf("%w: cpu is %.40q, but must be a processor's name, as in /proc/cpuinfo", snapshot.ErrMismatch, q.CPU)
	case max(len(q.CPU), len(q.Device)) > maxName:
		return fmt.Errorf("%w: cpu and device may have at most %d bytes", snapshot.ErrMismatch, maxName)
	}
	if err := cmp.Or(workload.CheckOperator(q.Operator), workload.CheckPass(q.Pass)); err != nil {
		return fmt.Errorf("%w: %w", snapshot.ErrMismatch, err)
	}
	return q.Backends.Check()
}

// machine returns all that is known of the caller's machine. Where several kinds
// share its name, as in a cloud, it takes this one, else the last that was tuned.
func (q Query) machine(s *snapshot.Snapshot) profile.Machine {
	if q.CPU == "" || machine.HasName(q.Machine, q.CPU) {
		return q.Machine
	}
	if named := filter(s, q.isFor); len(named) > 0 {
		return host(slices.MaxFunc(named, byAge).Machine)
	}
	return machine.Named(q.CPU)
}

func byAge(a, b *snapshot.Profile) int { return a.Updated.Compare(b.Updated) }

// isFor reports whether p was learned on the caller's kind of machine.
func (q Query) isFor(p *snapshot.Profile) bool {
	if q.CPU != "" {
		return machine.HasName(p.Machine, q.CPU)
	}
	return q.namesDevice(p) || q.distance(p) == 0
}

// namesDevice reports whether the query gives the model of p's device, and not just its kind.
func (q Query) namesDevice(p *snapshot.Profile) bool {
	if isDevice(p.Profile) {
		return machine.HasName(p.Machine, q.Device)
	}
	return p.Settings.Device != workload.Kind(q.Device) && machine.HasName(machine.Named(p.Machine.Device), q.Device)
}

// distance leaves out the device, unless the caller's is known.
func (q Query) distance(p *snapshot.Profile) float64 {
	if q.Machine.Device == "" {
		return machine.Distance(q.Machine, host(p.Machine))
	}
	return machine.Distance(q.Machine, p.Machine)
}

func host(m profile.Machine) profile.Machine {
	m.Device = ""
	return m
}

// allows reports whether p's workload agrees with all that the query says of its own.
func (q Query) allows(p *snapshot.Profile) bool {
	has := workload.Of(p.Settings)
	asked := q.Or(has)
	// A find-db file is for a GPU, even if it was imported without its kind.
	ofKind := workload.Kind(asked.Device) == has.Device && (q.Device != workload.CPU || !isDevice(p.Profile))
	return asked.Operator == has.Operator && asked.Pass == has.Pass && asked.DType == has.DType && (ofKind || q.namesDevice(p))
}

// computes is allows with the defaults for what the query leaves open.
func (q Query) computes(p *snapshot.Profile) bool {
	q.Operator, q.Pass, q.DType = cmp.Or(q.Operator, workload.Conv), cmp.Or(q.Pass, workload.Forward), cmp.Or(q.DType, profile.Float32)
	return q.allows(p) && (q.Device != "" || p.Settings.Device == "")
}

// tolerates is computes for a profile that is the store's only one, or the server's.
// An import of another dtype has always answered then.
func (q Query) tolerates(p *snapshot.Profile) bool {
	lenient := q.AnyWorkload || workload.IsForwardOnCPU(p.Settings) && (IsTable(p.Profile) || isDevice(p.Profile))
	return q.computes(p) || lenient && q.allows(p)
}

// shared counts the backends that both the caller and the list have.
func (q Query) shared(backends []profile.Backend) int { return len(q.Backends.among(backends)) }

func (q Query) canUse(p *snapshot.Profile) bool { return q.Backends == nil || q.shared(p.Backends) > 0 }

func (q Query) takesDefault(s *snapshot.Snapshot) bool {
	p, err := s.Find(q.Default)
	return err != nil || q.canUse(p) && q.tolerates(p) && (q.CPU == "" || q.isFor(p))
}
