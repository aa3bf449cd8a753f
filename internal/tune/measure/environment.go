package measure

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

var (
	threadVariables = []string{"GOMAXPROCS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"}
	// droppedVariables would falsify times, by logging in every run or by withholding threads.
	droppedVariables = []string{"ONEDNN_VERBOSE", "DNNL_VERBOSE", "MKLDNN_VERBOSE", "MKL_VERBOSE", "OMP_THREAD_LIMIT", "OMP_DYNAMIC"}
)

func workerEnvironment(threads int) []string {
	environment := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(droppedVariables, name)
	})
	for _, name := range threadVariables {
		environment = append(environment, fmt.Sprintf("%s=%d", name, threads))
	}
	return environment
}
