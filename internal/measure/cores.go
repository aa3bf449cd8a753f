package measure

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// ErrNoCore is wrapped by the error for cores that other runs hold.
var ErrNoCore = errors.New("no core is free")

// maxCPU bounds the numbers in a CPU list, and so its length.
const maxCPU = 1<<16 - 1

// ParseCores reads a list of CPUs such as "0,2,4-7".
func ParseCores(list string) ([]int, error) {
	var cpus []int
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(strings.TrimSpace(item), "-")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst != nil || errLast != nil || first > last || last > maxCPU || len(cpus) > maxCPU {
			return nil, fmt.Errorf("%.20q is not a CPU number or a range such as 4-7", item)
		}
		for cpu := first; cpu <= last; cpu++ {
			cpus = append(cpus, cpu)
		}
	}
	slices.Sort(cpus)
	return slices.Compact(cpus), nil
}

// topology maps each CPU that this process may use to its physical core, which
// is named after the lowest-numbered of its sibling CPUs.
type topology map[int]int

// claim holds cores against other processes until it is released or this one dies.
type claim struct {
	sets  [][]int // the CPUs of each instance
	locks []*flock.Flock
}

func claimCores(c Config, t topology) (*claim, error) {
	if !canPin {
		c.Warn("pinning to a core is unavailable on " + runtime.GOOS + ", so times will be noisier")
	}
	cpus, err := t.onePerCore(c.Cores, c.Warn)
	if err != nil {
		return nil, err
	}
	threads := c.Settings.Threads
	least := max(c.Instances, 1) * threads
	if len(cpus) < least {
		return nil, fmt.Errorf("%d instance(s) of %d thread(s) need %d physical cores, but only %d can be used", least/threads, threads, least, len(cpus))
	}
	most := least
	if c.Cores != nil && c.Instances == 0 {
		most = len(cpus) / threads * threads
	}

	var held claim
	var free []int
	for _, cpu := range cpus {
		if len(free) == most {
			break
		}
		ok, err := held.lock(c.Store, t[cpu])
		if err != nil {
			held.release()
			return nil, fmt.Errorf("reserving core %d: %w", cpu, err)
		}
		if ok {
			free = append(free, cpu)
		}
	}
	if len(free) < least {
		held.release()
		return nil, fmt.Errorf("%w: other runs on %s hold %d of the %d usable core(s), and this one needs %d", ErrNoCore, c.Store, len(cpus)-len(free), len(cpus), least)
	}
	if len(free) < most {
		c.Warn(fmt.Sprintf("other runs on %s hold some of the cores; measuring on %v", c.Store, free))
	}
	held.sets = slices.Collect(slices.Chunk(free[:len(free)/threads*threads], threads))
	return &held, nil
}

// onePerCore returns the wanted CPUs, or else all, best first and without siblings.
func (t topology) onePerCore(wanted []int, warn func(string)) ([]int, error) {
	explicit := wanted != nil
	if !explicit {
		for cpu := range t {
			wanted = append(wanted, cpu)
		}
		slices.Sort(wanted)
	}
	var cpus []int
	taken := map[int]int{}
	for _, cpu := range wanted {
		core, allowed := t[cpu]
		if !allowed {
			return nil, fmt.Errorf("CPU %d is not among the %d that this process may use", cpu, len(t))
		}
		if sibling, ok := taken[core]; !ok {
			taken[core] = cpu
			cpus = append(cpus, cpu)
		} else if explicit {
			warn(fmt.Sprintf("CPU %d shares a physical core with CPU %d, so it is left idle", cpu, sibling))
		}
	}
	// Core 0 goes last, because it serves most interrupts.
	slices.SortStableFunc(cpus, func(a, b int) int { return cmp.Compare(min(t[b], 1), min(t[a], 1)) })
	return cpus, nil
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
