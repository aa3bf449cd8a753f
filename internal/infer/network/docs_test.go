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
	var listed []string
	for row := range strings.Lines(table) {
		family, names, _ := strings.Cut(row[1:], "|")
		for _, name := range regexp.MustCompile(`[A-Z]\w+`).FindAllString(names, -1) {
			if strings.Contains(family, "com.microsoft") {
				name = "com.microsoft." + name
			}
			listed = append(listed, name)
		}
	}
	if slices.Sort(listed); !slices.Equal(listed, slices.Sorted(maps.Keys(operators))) {
		t.Errorf("it lists\n%v, but there are\n%v", listed, slices.Sorted(maps.Keys(operators)))
	}
}
