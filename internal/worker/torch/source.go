package torch

import (
	"strings"

	"github.com/convtune/convtune/python"
)

// Source returns the Python package's private module of that name, whole.
func Source(name string) string {
	text, err := python.Files.ReadFile("convtune/_" + name + ".py")
	if err != nil {
		panic(err) // the names are constants
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n") // Git may have converted them
}

// Bundle joins whole Python files into one program. Each must come after those
// that it uses: the files skip their imports of each other where _BUNDLED is set.
func Bundle(sources ...string) string {
	return "_BUNDLED = True  # this file holds several modules\n\n" + strings.Join(sources, "\n\n")
}
