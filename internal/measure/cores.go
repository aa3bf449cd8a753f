package measure

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/gofrs/flock"

	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/profile"
)

// ErrNoCore is wrapped by the error for cores that other runs hold.
var ErrNoCore = errors.New("no core is free")

// Machine returns the kind of core that the pool measures on.
func (p *Pool) Machine() profile.Machine { return p.claim.machine }

// claim holds cores against other processes until it is released or this one dies.
type claim struct {
	machine profile.Machine // their kind
	sets    [][]int         // the CPUs of each instance
	locks   []*flock.Flock
}

func claimCores(c Config, t machine.Topology) (*claim, error) {
	if !canPin {
		c.Warn("pinning to a core is unavailable on " + runtime.GOOS + ", so times will be noisier")
	}
	kind, err := t.Select(c.Cores)
	if err != nil {
		return nil, err
	}
	cpus := onePerCore(kind, c.Cores, c.Warn)
	threads := c.Settings.Threads
	minCores := max(c.Instances, 1) * threads
	if len(cpus) < minCores {
		err := fmt.Errorf("%d instance(s) of %d thread(s) need %d physical cores, but only %d can be used", minCores/threads, threads, minCores, len(cpus))
		if len(t) > 1 {
			err = fmt.Errorf("%w, since they must be of one kind: %v", err, t)
		}
		return nil, err
	}
	maxCores := minCores
	if c.Cores != nil && c.Instances == 0 {
		maxCores = len(cpus) / threads * threads
	}

	held := claim{machine: kind.Machine}
	var free []int
	for _, cpu := range cpus {
		if len(free) == maxCores {
			break
		}
		ok, err := held.lock(c.Store, kind.Cores[cpu])
		if err != nil {
			held.release()
			return nil, fmt.Errorf("reserving core %d: %w", cpu, err)
		}
		if ok {
			free = append(free, cpu)
		}
	}
	if len(free) < minCores {
		held.release()
		return nil, fmt.Errorf("%w: other runs on %s hold %d of the %d usable core(s), and this one needs %d", ErrNoCore, c.Store, len(cpus)-len(free), len(cpus), minCores)
	}
	if len(free) < maxCores {
		c.Warn(fmt.Sprintf("other runs on %s hold some of the cores; measuring on %v", c.Store, free))
	}
	held.sets = slices.Collect(slices.Chunk(free[:len(free)/threads*threads], threads))
	return &held, nil
}

// onePerCore returns the wanted CPUs, or else all of the kind, best first and without siblings.
func onePerCore(kind machine.Kind, wanted []int, warn func(string)) []int {
	explicit := wanted != nil
	if !explicit {
		wanted = kind.CPUs()
	}
	var cpus []int
	taken := map[int]int{}
	for _, cpu := range wanted {
		core := kind.Cores[cpu]
		if sibling, ok := taken[core]; !ok {
			taken[core] = cpu
			cpus = append(cpus, cpu)
		} else if explicit {
			warn(fmt.Sprintf("CPU %d shares a physical core with CPU %d, so it is left idle", cpu, sibling))
		}
	}
	// Core 0 goes last, because it serves most interrupts.
	slices.SortStableFunc(cpus, func(a, b int) int { return cmp.Compare(min(kind.Cores[b], 1), min(kind.Cores[a], 1)) })
	return cpus
}

// lock tries to take a core, by way of a file in a folder beside the store.
func (c *claim) lock(store string, core int) (bool, error) {
	if store == "" {
		return true, nil
	}
	if target, err := filepath.EvalSymlinks(store); err == nil {
		store = target
	}
	folder := store + ".cores"
	if err := os.Mkdir(folder, 0o777); err != nil && !errors.Is(err, os.ErrExist) {
		return false, err
	}
	// Nodes of a cluster may share the folder, but not their cores.
	node, _ := os.Hostname()
	lock := flock.New(filepath.Join(folder, fmt.Sprintf("%s-%d", node, core)), flock.SetPermissions(0o666))
	ok, err := lock.TryLock()
	if ok {
		c.locks = append(c.locks, lock)
	}
	return ok, err
}

func (c *claim) release() {
	for _, lock := range c.locks {
		_ = lock.Unlock() // at worst it is held until this process ends
	}
	c.locks = nil
}
