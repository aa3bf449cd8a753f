// Convtune-onednn is the worker that times oneDNN 3 for convtune, which starts
// it when given --backends onednn. It is a program of its own so that convtune
// can stay statically linked.
package main

import (
	"fmt"
	"os"

	"github.com/convtune/convtune/internal/worker/onednn"
	"github.com/convtune/convtune/internal/worker/protocol"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "convtune-onednn takes no arguments; convtune starts it, as in: convtune tune --backends builtin,onednn")
		os.Exit(2)
	}
	if err := protocol.Serve(os.Stdin, os.Stdout, onednn.Backends); err != nil {
		fmt.Fprintln(os.Stderr, "convtune-onednn:", err)
		os.Exit(1)
	}
}
