// Command convtune learns which convolution backend is fastest for each shape,
// and serves or exports what it learned.
package main

import (
	"os"

	"github.com/convtune/convtune/internal/cli"
)

func main() { os.Exit(cli.Main()) }
