package cli

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/store"
)

func (a *app) profilesCommand() *cobra.Command {
	var remove string
	cmd := &cobra.Command{
		Use:   "profiles [--remove NAME]",
		Short: "List or remove the store's profiles",
		Example: `  convtune profiles
  convtune profiles --format json
  convtune profiles --remove amd-epyc-t4`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&remove, "remove", "", "remove profile `NAME` with its measurements, pins and model")
	format := formatFlag(cmd, "table", "json", "csv")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("remove") {
			return a.update(func(tx *store.Tx) error { return tx.Remove(remove) }, "removed profile %s", remove)
		}
		return a.listProfiles(*format)
	}
	return cmd
}

func (a *app) listProfiles(format string) error {
	snap, err := a.store().Snapshot()
	if err != nil {
		return err
	}
	summaries := resolve.Summaries(snap, machine.This())
	if len(summaries) == 0 {
		a.notef("%s has no profiles; `convtune tune` or `convtune import` makes one", a.db)
	}
	t := table{header: []string{
		"name", "default", "machine", "threads", "layout", "dtype", "setup",
		"shapes", "stale", "pins", "model", "updated", "backends", "pass", "device", "operator",
	}}
	for _, s := range summaries {
		t.rows = append(t.rows, profileRow(s))
	}
	return a.writeResult(format, summaries, t)
}

func profileRow(s resolve.Summary) []string {
	w := workload.Of(s.Settings)
	return []string{
		s.Name, yesNo(s.Default), machine.Name(s.Machine),
		strconv.Itoa(s.Settings.Threads), s.Settings.Layout.String(), s.Settings.DType, yesNo(s.Settings.IncludeSetup),
		strconv.Itoa(s.Shapes), strconv.Itoa(s.Stale), strconv.Itoa(s.Pins), cmp.Or(s.Model, "none"),
		s.Updated.Local().Format("2006-01-02 15:04"), strings.Join(s.BackendNames(), ","), w.Pass, w.Device, w.Operator,
	}
}
