package measure

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/profile"
)

// ErrNoCore is wrapped by the error for cores that other runs hold.
var ErrNoCore = errors.New("no core is free")

// Machine returns the kind of core that the pool measures on.
func (p *Pool) Machine() profile.Machine { return p.reservation.machine }

// reservation holds cores against other processes until it is released or this one dies.
type reservation struct {
	machine profile.Machine // their kind
	sets    [][]int         // the CPUs of each instance
	devices map[string]bool // the locks that it holds on any
	locker
}

// host is what a reservation needs to know of the machine.
type host struct {
	topology machine.Topology
	limits   machine.Limits
	busyCPUs func() []int
	bootID   string
	common   []string // see [locker]
}

func thisHost() host {
	return host{machine.Allowed(), machine.CgroupLimits(), machine.BusyCPUs, machine.BootID(), commonFiles}
}

func reserveCores(c Plan, h host) (*reservation, error) {
	if !canPin {
		c.Warn("pinning to a core is unavailable on " + runtime.GOOS + ", so times will be noisier")
	}
	kind, err := h.topology.Select(c.Cores)
	if err != nil {
		return nil, err
	}
	cpus := onePerCore(kind, c.Cores, c.Warn)
	threads := c.Settings.Threads
	minCores := max(c.Instances, 1) * threads
	if len(cpus) < minCores {
		err := fmt.Errorf("%d instance(s) of %d thread(s) need %d physical cores, but only %d can be used", minCores/threads, threads, minCores, len(cpus))
		if len(h.topology) > 1 {
			err = fmt.Errorf("%w, since they must be of one kind: %v", err, h.topology)
		}
		return nil, err
	}
	maxCores := minCores
	if c.Cores != nil && c.Instances == 0 {
		maxCores = len(cpus) / threads * threads
	}
	maxCores = c.withinQuota(h.limits.CPUs, minCores, maxCores)
	if len(cpus) > maxCores {
		cpus = idleFirst(cpus, kind, h.busyCPUs())
	}

	held := reservation{machine: kind.Machine, devices: map[string]bool{}, locker: locker{store: c.Store, bootID: h.bootID, common: h.common}}
	var taken []int
	takeUpTo := func(n int, share bool) {
		for _, cpu := range cpus {
			if len(taken) < n && !slices.Contains(taken, cpu) && held.take(fmt.Sprintf("core-%d", kind.Cores[cpu]), share) {
				taken = append(taken, cpu)
			}
		}
	}
	takeUpTo(maxCores, false)
	free := len(taken)
	takeUpTo(minCores, true)
	switch {
	case len(taken) < minCores:
		held.release()
		return nil, fmt.Errorf("%w: other runs on %s hold %d of the %d usable core(s), and this one needs %d", ErrNoCore, c.Store, len(cpus)-len(taken), len(cpus), minCores)
	case len(taken) > free:
		c.Warn(fmt.Sprintf("other runs on this machine hold the cores; sharing CPU %v with them, so times will be noisier", taken[free:]))
	case len(taken) < maxCores:
		c.Warn(fmt.Sprintf("other runs hold some of the cores; measuring on %v", taken))
	}
	held.sets = slices.Collect(slices.Chunk(taken[:len(taken)/threads*threads], threads))
	return &held, nil
}

// withinQuota returns how many cores to use under a cgroup's CPU quota, beyond
// which the kernel would pause the workers in their timed runs.
func (c Plan) withinQuota(quota float64, minCores, maxCores int) int {
	if quota == 0 || quota >= float64(maxCores) {
		return maxCores
	}
	threads := c.Settings.Threads
	cores := max(int(quota)/threads*threads, minCores)
	if float64(cores) > quota {
		c.Warn(fmt.Sprintf("the cgroup's CPU quota of %.3g is below the %d core(s) in use, so throttling will inflate times; raise the limit to %[2]d", quota, cores))
	} else {
		c.Warn(fmt.Sprintf("the cgroup's CPU quota is %.3g, so only %d of the %d cores are used", quota, cores, maxCores))
	}
	return cores
}

// idleFirst puts last the CPUs whose cores are at work, since no lock shows other programs.
func idleFirst(cpus []int, kind machine.Kind, busy []int) []int {
	load := map[int]int{}
	for _, cpu := range busy {
		if core, ok := kind.Cores[cpu]; ok {
			load[core] = 1
		}
	}
	return slices.SortedStableFunc(slices.Values(cpus), func(a, b int) int { return cmp.Compare(load[kind.Cores[a]], load[kind.Cores[b]]) })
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
