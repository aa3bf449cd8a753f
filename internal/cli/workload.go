package cli

import (
	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/formats"
)

// textFlag is a string that is checked, and given its usual spelling, as it is set.
type textFlag struct {
	value *string
	parse func(string) (string, error)
}

func (f textFlag) String() string { return *f.value }
func (textFlag) Type() string     { return "string" }

func (f textFlag) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}

func checked(check func(string) error) func(string) (string, error) {
	return func(text string) (string, error) { return text, check(text) }
}

// workloadFlags adds --pass, --dtype and --device, which set a.workload. A command
// that chooses among profiles may name a device by its model too.
func (a *app) workloadFlags(cmd *cobra.Command, chooses bool) *cobra.Command {
	dtype, device := formats.ParseDType, checked(workload.CheckDevice)
	usage := "`cpu`, the default, or a kind of device with any index, such as cuda:1"
	if chooses {
		dtype = func(text string) (string, error) { return formats.UsualDType(text), nil }
		device = checked(func(string) error { return nil })
		usage = "`cpu`, the default, or a kind of device such as cuda, or a device's name"
	}
	flags := cmd.Flags()
	flags.Var(textFlag{&a.workload.Pass, checked(workload.CheckPass)}, "pass", "`forward`, the default, or backward-data or backward-weights")
	flags.Var(textFlag{&a.workload.DType, dtype}, "dtype", "`float32`, the default, or another such as bfloat16 or float16")
	flags.Var(textFlag{&a.workload.Device, device}, "device", usage)
	return cmd
}
