// Package python holds the source of the Python package. The binary's PyTorch
// workers and exports share some of its modules.
package python

import "embed"

// Files is for convtune's own use: its names and contents may change in any release.
//
//go:embed convtune/_*.py
var Files embed.FS
