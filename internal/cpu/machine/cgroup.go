package machine

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Limits are what the process's cgroups allow it and its children together. Zero is no limit.
type Limits struct {
	Memory int64   // bytes
	CPUs   float64 // CPU time over elapsed time
}

// CgroupLimits returns the tightest limits of the process's cgroups and their
// ancestors, of version 1 or 2.
func CgroupLimits() Limits { return readLimits(os.DirFS("/")) }

func readLimits(root fs.FS) (l Limits) {
	const unlimited = 1 << 62 // version 1 writes nearly the largest int64
	for _, folder := range cgroupFolders(root, "memory") {
		for _, text := range []string{
			readText(root, folder, "memory.max"),
			readText(root, folder, "memory.high"), // above it, the kernel stalls whoever allocates
			// This one includes the ancestors that a container cannot see.
			valueOf(readText(root, folder, "memory.stat"), "hierarchical_memory_limit"),
			readText(root, folder, "memory.limit_in_bytes"),
		} {
			var bytes int64
			if _, err := fmt.Sscan(text, &bytes); err == nil && bytes < unlimited {
				l.Memory = tighter(l.Memory, bytes)
			}
		}
	}
	for _, folder := range cgroupFolders(root, "cpu") {
		for _, text := range []string{
			readText(root, folder, "cpu.max"),
			readText(root, folder, "cpu.cfs_quota_us") + " " + readText(root, folder, "cpu.cfs_period_us"),
		} {
			var quota, period float64
			if _, err := fmt.Sscan(text, &quota, &period); err == nil {
				l.CPUs = tighter(l.CPUs, quota/period)
			}
		}
	}
	return l
}

func tighter[T int64 | float64](limit, other T) T {
	if other > 0 && (limit == 0 || other < limit) {
		return other
	}
	return limit
}

// cgroupFolders returns those of the process's cgroups that may have the
// controller, and of their ancestors as far as they are mounted.
func cgroupFolders(root fs.FS, controller string) (folders []string) {
	has := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	groups := map[string]string{} // by type of file system
	for line := range strings.Lines(readText(root, "proc/self", "cgroup")) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			groups["cgroup2"] = fields[2]
		case has(fields[1]):
			groups["cgroup"] = fields[2]
		}
	}
	unescape := strings.NewReplacer(`\040`, " ", `\134`, `\`).Replace
	for line := range strings.Lines(readText(root, "proc/self", "mountinfo")) {
		var skip, top, mountPoint, kind, options string
		mount, system, _ := strings.Cut(line, " - ")
		_, _ = fmt.Sscan(mount, &skip, &skip, &skip, &top, &mountPoint) // a short line matches nothing
		_, _ = fmt.Sscan(system, &kind, &skip, &options)
		group, member := groups[kind]
		if !member || kind == "cgroup" && !has(options) {
			continue
		}
		// A container may mount only its own part of the hierarchy.
		below, inside := strings.CutPrefix(group+"/", strings.TrimSuffix(unescape(top), "/")+"/")
		for ; inside; below = path.Dir(below) {
			folders = append(folders, path.Join(".", unescape(mountPoint), below))
			inside = below != "." && below != "/"
		}
	}
	return folders
}

// readText returns "" for a file that cannot be read.
func readText(root fs.FS, folder, name string) string {
	text, _ := fs.ReadFile(root, path.Join(folder, name))
	return strings.TrimSpace(string(text))
}

// valueOf returns the rest of the line whose first word is key.
func valueOf(text, key string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, key+" "); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
