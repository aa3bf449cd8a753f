package machine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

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

// formatCores writes sorted CPUs as [ParseCores] reads them.
func formatCores(cpus []int) string {
	var items []string
	for len(cpus) > 0 {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		item := strconv.Itoa(cpus[0])
		if n > 1 {
			item += "-" + strconv.Itoa(cpus[n-1])
		}
		items, cpus = append(items, item), cpus[n:]
	}
	return strings.Join(items, ",")
}
