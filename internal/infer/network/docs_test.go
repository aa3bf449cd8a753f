package network

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

func TestTheManualListsEveryOperator(t *testing.T) {
	_, table, _ := strings.Cut(string(testutil.Must(os.ReadFile("../../../docs/onnx.md"))), "| Family | Operators |\n|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	table = regexp.MustCompile(`(?m)^\|.*?\|`).ReplaceAllString(table, "")
	listed := regexp.MustCompile(`[A-Z]\w+`).FindAllString(table, -1)
	if slices.Sort(listed); !slices.Equal(listed, slices.Sorted(maps.Keys(operators))) {
		t.Errorf("it lists\n%v, but there are\n%v", listed, slices.Sorted(maps.Keys(operators)))
	}
}
