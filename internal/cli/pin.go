package cli

import (
	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/store"
)

func (a *app) pinCommand() *cobra.Command {
	var list, remove bool
	cmd := &cobra.Command{
		Use:   "pin [SHAPE BACKEND | --remove SHAPE | --list]",
		Short: "Override the decision for a shape",
		Long: `Pin makes a backend the profile's answer for one shape, whatever was measured or
learned. Without arguments it lists the pins.`,
		Example: `  convtune pin c=64,h=56,w=56,m=128,k=3,p=1 native
  convtune pin --list
  convtune pin --remove c=64,h=56,w=56,m=128,k=3,p=1`,
	}
	cmd.Flags().BoolVar(&list, "list", false, "list the pins")
	cmd.Flags().BoolVar(&remove, "remove", false, "remove the pin of SHAPE")
	cmd.MarkFlagsMutuallyExclusive("list", "remove")
	format := formatFlag(cmd, "table", "json", "csv")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		listing, setting := len(args) == 0 && !remove, len(args) == 2 && !remove && !list
		if !listing && !setting && (len(args) != 1 || !remove) {
			return usagef("pin takes SHAPE BACKEND, --remove SHAPE, or --list")
		}
		p, err := a.storedProfile()
		switch {
		case err != nil:
			return err
		case listing:
			return a.listPins(p, *format)
		}
		shape, err := p.Op().Parse(args[0])
		if err != nil {
			return err
		}
		if remove {
			return a.update(func(tx *store.Tx) error { return tx.Unpin(p.Name, shape) }, "removed the pin of %v from profile %s", shape, p.Name)
		}
		return a.update(func(tx *store.Tx) error { return tx.Pin(p.Name, shape, args[1]) }, "pinned %v to %s in profile %s", shape, args[1], p.Name)
	}
	return cmd
}

func (a *app) listPins(p *snapshot.Profile, format string) error {
	pins := p.PinList()
	t := table{header: []string{"shape", "backend", "profile"}}
	for _, pin := range pins {
		t.rows = append(t.rows, []string{pin.Shape.String(), pin.Backend, p.Name})
	}
	return a.writeResult(format, pins, t)
}
