// Package torch embeds convtune's Python in the binary: the workers that
// time PyTorch's operators, the lister of a model's layers, and the runtime
// of the torch export.
package torch

import (
	"cmp"
	"os"
	"os/exec"
)

// Backends are the names that the worker offers for the forward pass on the CPU, where PyTorch's build has them.
var Backends = []string{"torch.mkldnn", "torch.native", "torch.nnpack", "torch.packed"}

// WorkerCommand returns the arguments that start the worker. An empty python
// means $CONVTUNE_PYTHON, else python3 or python on the PATH.
func WorkerCommand(python string) []string { return command(python, "worker") }

// OperatorCommand is [WorkerCommand] for any other operator. One program for both would be too long for Windows.
func OperatorCommand(python string) []string { return command(python, "operator_worker") }

// command passes the program as an argument, so that it leaves no file behind.
func command(python, module string) []string {
	b := bundle{}
	return []string{Interpreter(python), "-c", b.add("start") + b.add(module)}
}

// Interpreter returns the Python to run, as [WorkerCommand] finds it.
func Interpreter(python string) string {
	if python = cmp.Or(python, os.Getenv("CONVTUNE_PYTHON")); python != "" {
		return python
	}
	if _, err := exec.LookPath("python3"); err != nil {
		if path, err := exec.LookPath("python"); err == nil {
			return path
		}
	}
	return "python3"
}
