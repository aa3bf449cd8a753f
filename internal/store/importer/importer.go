// Package importer adds outside timings and other stores to a store, all of
// them or none.
package importer

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

// Batch gathers files for one import.
type Batch struct {
	Profile string // that everything has to go to, if set
	CPU     string // that the tables were timed on, if known
	// Settings are those of a table that states none. Records that state others are skipped.
	Settings formats.Settings
	Operator *profile.Operator // as in [formats.TimingOptions]; the samples close the ranges that it leaves open
	Backends []string          // to take from a table, if not all
	// Note is told what each file holds, and Warn what the user should look into. Both must be set.
	Note, Warn func(string)

	groups []*group
	stores []store.Contents
}

// Read adds a timing table, a find-db file or a store to the batch.
func (b *Batch) Read(name string, file io.Reader) error {
	r := bufio.NewReader(file)
	head, err := r.Peek(32)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", name, err)
	}
	if store.HasMagic(head) {
		if b.CPU != "" {
			return fmt.Errorf("%s is a store, which knows its machines; leave out --cpu", name)
		}
		contents, err := readStore(file, r)
		b.stores = append(b.stores, contents)
		return err
	}
	tables, err := formats.ReadTimings(name, r, formats.TimingOptions{Settings: b.Settings, Operator: b.Operator, Backends: b.Backends, Warn: b.Warn})
	if err != nil {
		return err
	}
	tables = slices.DeleteFunc(tables, func(t *formats.Table) bool { return !t.HasTimes() })
	if len(tables) == 0 {
		return fmt.Errorf("%s: no row has a time above zero", name)
	}
	for _, table := range tables {
		s := settingsOf(table)
		note := fmt.Sprintf("%s: backends %s; %s, threads %d, layout %v", name, describe(table.Backends), workload.Of(s).Describe(), s.Threads, s.Layout)
		if s.IncludeSetup {
			note += ", with set-up"
		}
		b.Note(note)
		if err := b.addTable(table); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func settingsOf(t *formats.Table) profile.Settings {
	s := t.Settings.Profile()
	if t.Operator != nil {
		s.Operator = t.Operator.Name
	}
	return s
}

// describe lists backends, and counts their configurations.
func describe(names []string) string {
	var backends []string
	configurations := map[string]int{}
	for _, name := range names {
		backend, params := profile.SplitName(name)
		if backends = append(backends, backend); params != nil {
			configurations[backend]++
		}
	}
	backends = backendNames(backends)
	for i, backend := range backends {
		if n := configurations[backend]; n > 0 {
			backends[i] += fmt.Sprintf(" (configurations: %d)", n)
		}
	}
	return fmt.Sprintf("%.2000s", strings.Join(backends, ", "))
}

// readStore reads a store by its path, under its lock, or else from a copy of the stream.
func readStore(file, stream io.Reader) (store.Contents, error) {
	if f, ok := file.(*os.File); ok && f != os.Stdin {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			return store.ReadAll(f.Name())
		}
	}
	spool, err := os.CreateTemp("", "convtune-piped-store")
	if err != nil {
		return store.Contents{}, err
	}
	defer func() { _ = os.Remove(spool.Name()) }()
	_, err = io.Copy(spool, stream)
	if err = cmp.Or(err, spool.Close()); err != nil {
		return store.Contents{}, err
	}
	return store.ReadAll(spool.Name())
}

func (b *Batch) addTable(table *formats.Table) error {
	added := &group{
		Profile: profile.Profile{
			Name: b.Profile, Machine: profile.Machine{CPU: cmp.Or(table.Device, machine.UnknownCPU)}, Settings: settingsOf(table),
			Operator: table.Operator,
		},
		tables: []*formats.Table{table},
	}
	if b.CPU != "" && table.Device != "" {
		return fmt.Errorf("it is for the device %s; leave out --cpu", table.Device)
	} else if b.CPU != "" {
		added.Machine = machine.Named(b.CPU)
	}
	if table.Unnamed != "" {
		if _, repeats := formats.Merge(table); repeats > 0 {
			return fmt.Errorf("rows repeat a shape, and nothing says whose time %.40q is; call the column of backends \"backend\", "+
				"or name the only one with --backends", table.Unnamed)
		}
	}
	for _, g := range b.groups {
		switch ours, theirs := formats.SettingsOf(added.Settings), formats.SettingsOf(g.Settings); {
		case added.joins(g):
			g.tables = append(g.tables, table)
			return formats.CheckRepeats(g.tables...)
		case b.Profile != "" && !operator.Same(g.Operator, added.Operator):
			return fmt.Errorf("one profile cannot hold the times of both %s and %s; leave out --profile", operator.Describe(g.Operator), operator.Describe(added.Operator))
		case b.Profile != "" && ours != theirs:
			return fmt.Errorf("one profile cannot hold the times of both %s and %s; leave out --profile, or choose rows with that flag",
				theirs.Conflict(ours), ours.Conflict(theirs))
		case b.Profile != "":
			return fmt.Errorf("one profile cannot hold the times of both %s and %s; leave out --profile", g.Machine.CPU, added.Machine.CPU)
		}
	}
	b.groups = append(b.groups, added)
	return nil
}

// Commit writes the batch in one transaction, and returns the names of the
// profiles that it changed. Their models are left to be trained. It warns of the
// shards that they still lack.
func (b *Batch) Commit(st *store.Store) (names []string, err error) {
	for _, g := range b.groups {
		g.merge(b.Warn)
	}
	var gaps []string
	err = st.Update(func(tx *store.Tx) error {
		names, gaps = nil, nil
		for _, g := range b.groups {
			name, err := g.write(tx)
			if err != nil {
				return err
			}
			names = append(names, name)
		}
		for _, other := range b.stores {
			merged, err := tx.Merge(other, b.Profile)
			if err != nil {
				return err
			}
			names = append(names, merged...)
		}
		for _, p := range tx.Snapshot().Profiles {
			if len(b.stores) > 0 && slices.Contains(names, p.Name) {
				gaps = append(gaps, p.ShardGaps()...)
			}
		}
		return nil
	})
	for _, gap := range gaps {
		b.Warn(gap)
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}
