package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/profile"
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

// workloadFlags adds --operator, --pass, --dtype and --device, which set a.workload. A command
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
	flags.Var(textFlag{&a.workload.Operator, checked(workload.CheckOperator)}, "operator", "`conv`, the default, or another that a worker or a table declares, such as matmul")
	flags.Var(textFlag{&a.workload.Pass, checked(workload.CheckPass)}, "pass", "`forward`, the default, or backward-data or backward-weights")
	flags.Var(textFlag{&a.workload.DType, dtype}, "dtype", "`float32`, the default, or another such as bfloat16 or int8")
	flags.Var(textFlag{&a.workload.Device, device}, "device", usage)
	return cmd
}

// namedOperator is the one that --operator or a stored --profile names, without its
// fields, since a worker or a table will declare those. It is nil for convolution.
func (a *app) namedOperator() *profile.Operator {
	name := a.workload.Operator
	if stored, _ := a.store().Lookup(a.profile); name == "" && stored != nil { // the command reports a fault
		name = stored.Settings.Operator
	}
	if name == "" || name == workload.Conv {
		return nil
	}
	return &profile.Operator{Name: name}
}

// fieldsFlag adds --fields. Its result returns the operator that tables are read by.
func (a *app) fieldsFlag(cmd *cobra.Command) func() (*profile.Operator, error) {
	list := cmd.Flags().String("fields", "", "the `COLUMNS` that are the operator's fields, with any ranges, such as M,N,K,transposed=0..1")
	return func() (o *profile.Operator, err error) {
		switch o = a.namedOperator(); {
		case o == nil && *list != "":
			return nil, usagef("--fields needs --operator, with a name other than %s", workload.Conv)
		case o == nil:
			return nil, nil
		}
		var known []string
		if stored, err := a.storedProfile(); err == nil {
			known = stored.Operator.FieldNames()
		}
		if *list = cmp.Or(*list, strings.Join(known, ",")); *list == "" { // the table may declare them
			return o, nil
		}
		if o.Fields, err = operator.ParseRanges(*list); err == nil {
			err = o.Check()
		}
		if err != nil {
			return nil, usagef("--fields: %w", err)
		}
		// The same fields in another order would start a second profile.
		if slices.Equal(slices.Sorted(slices.Values(known)), slices.Sorted(slices.Values(o.FieldNames()))) {
			slices.SortFunc(o.Fields, func(a, b profile.Field) int { return slices.Index(known, a.Name) - slices.Index(known, b.Name) })
		}
		return o, nil
	}
}
