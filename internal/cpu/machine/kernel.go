package machine

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// BootID names the running kernel. Unlike the hostname, which stands in for it
// outside Linux, it is the same in all containers of one machine.
func BootID() string {
	if id := readProc("sys/kernel/random/boot_id"); id != "" {
		return id
	}
	name, _ := os.Hostname() // without one, all machines count as the same
	return name
}

// OOMKills returns how many processes Linux has killed for lack of memory, in any cgroup.
func OOMKills() (n int64) {
	_, _ = fmt.Sscan(valueOf(readProc("vmstat"), "oom_kill"), &n) // other systems have none
	return n
}

// DataSize returns the bytes of a process that RLIMIT_DATA counts, or 0 if that is unknown.
func DataSize(pid int) int64 {
	var kib int64
	_, value, _ := strings.Cut(readProc(fmt.Sprintf("%d/status", pid)), "VmData:")
	_, _ = fmt.Sscan(value, &kib)
	return kib << 10
}

// BusyCPUs watches the CPUs for a moment, and returns those that were mostly at
// work. It sees the work of other containers too.
func BusyCPUs() []int {
	const window = 40 * time.Millisecond // four of /proc/stat's ticks
	before := readProc("stat")
	if running := valueOf(before, "procs_running"); running == "" || running == "1" { // only the caller
		return nil
	}
	time.Sleep(window)
	return busyBetween(before, readProc("stat"))
}

// busyBetween compares two readings of /proc/stat.
func busyBetween(before, after string) (cpus []int) {
	for line := range strings.Lines(after) {
		var cpu int
		name, counts, _ := strings.Cut(line, " ")
		if _, err := fmt.Sscanf(name, "cpu%d", &cpu); err == nil && busyLessIdle(counts) > busyLessIdle(valueOf(before, name)) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func busyLessIdle(ticks string) int64 {
	var user, nice, system, idle, waiting int64
	_, _ = fmt.Sscan(ticks, &user, &nice, &system, &idle, &waiting) // what is missing counts as 0
	return user + nice + system - idle - waiting
}

func readProc(name string) string { return readText(os.DirFS("/proc"), ".", name) }
