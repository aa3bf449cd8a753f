package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/profile"
)

var families = []string{resolve.FamilyBuiltin, resolve.FamilyOneDNN, resolve.FamilyTorch}

// worker is a program that serves backends.
type worker struct {
	label   string
	command []string
	ours    bool              // convtune ships it
	offers  []profile.Backend // from its first hello, as are the rest

	declared    *profile.Operator
	device      device
	unavailable map[string]string // why it offers no others
}

// backend is a chosen backend and the worker that serves it.
type backend struct {
	profile.Backend
	worker *worker
}

// findBackends starts the workers that the configuration calls for, and
// chooses among the backends that they offer.
func (p *Pool) findBackends(ctx context.Context) error {
	var chosen []backend
	var leftOut []string // with the reasons
	start := func(w *worker) ([]backend, error) {
		offered, err := p.startWorker(ctx, w)
		if why, ok := errors.AsType[unsupportedError](err); ok {
			leftOut, err = append(leftOut, fmt.Sprintf("%s: %v", w.label, why)), nil
		}
		for _, name := range slices.Sorted(maps.Keys(w.unavailable)) {
			if names := p.plan.Backends; names == nil || p.plan.continues() || !w.ours || resolve.Backends(names).Has(name) {
				leftOut = append(leftOut, printable(name+": "+w.unavailable[name]))
			}
		}
		return offered, err
	}
	for _, command := range p.plan.Workers {
		offered, err := start(&worker{label: strings.Join(command, " "), command: command})
		if err != nil {
			return err
		}
		named, err := selected(offered, p.plan.Backends)
		if err != nil {
			return err
		} else if len(named) > 0 && !p.plan.continues() {
			offered = named
		}
		chosen = append(chosen, offered...)
	}
	names, err := p.plan.namesBeside(backendNames(chosen))
	noneOfTheirs := len(chosen) == 0 && len(p.plan.Backends) == 0                               // so only the built-in ones would be timed
	if leftOut != nil && (err != nil || noneOfTheirs || slices.ContainsFunc(names, isCustom)) { // they may be what is missing
		return p.plan.noBackend(leftOut)
	} else if err != nil {
		return err
	}

	workers, offers := map[string]*worker{}, map[string][]backend{} // by family
	for _, name := range names {
		family := resolve.Family(name)
		if workers[family] == nil {
			command, err := p.plan.command(name)
			if err != nil {
				return err
			}
			workers[family] = &worker{label: family, command: command, ours: true}
			if offers[family], err = start(workers[family]); err != nil {
				return err
			}
		}
		named := filter(offers[family], func(b backend) bool { return name == family || name == b.Name })
		if len(named) == 0 && offers[family] != nil && workers[family].unavailable[name] == "" {
			return fmt.Errorf("backend %q is not on offer: %s has %s", name, family, strings.Join(backendNames(offers[family]), ", "))
		}
		chosen = append(chosen, named...)
	}
	if len(chosen) == 0 {
		return p.plan.noBackend(leftOut)
	}
	for _, reason := range leftOut {
		p.plan.Warn("leaving out " + reason)
	}
	p.plan.warnOfLosses(backendNames(chosen))
	return p.setBackends(chosen)
}

// selected returns the offers that the user's patterns name, each with only the values that they take in.
func selected(offers []backend, patterns []string) (named []backend, err error) {
	for _, b := range offers {
		narrowed, ok, err := b.Narrow(patterns)
		if err != nil {
			return nil, err
		} else if ok {
			named = append(named, backend{narrowed, b.worker})
		}
	}
	return named, nil
}

func (c Plan) noBackend(reasons []string) error {
	text := "cannot time " + c.workload().Describe() + " with these backends"
	if len(c.Backends)+len(c.Workers) == 0 {
		text += "; choose others, such as --backends torch"
	}
	return errors.New(strings.Join(append([]string{text}, reasons...), "\n"))
}

// namesBeside returns the backends and families to time beside the custom ones,
// which the user's workers offer.
func (c Plan) namesBeside(custom []string) ([]string, error) {
	switch {
	case c.continues():
		return c.continuedNames(custom)
	case len(c.Backends) > 0:
		return filter(c.Backends, func(name string) bool {
			backend, _ := profile.SplitName(name)
			return !slices.Contains(custom, backend)
		}), nil
	case len(c.Workers) > 0 && !c.workload().IsDefault():
		return nil, nil
	}
	return []string{resolve.FamilyBuiltin}, nil
}

func (p *Pool) setBackends(chosen []backend) error {
	slices.SortStableFunc(chosen, func(a, b backend) int { return cmp.Compare(a.Name, b.Name) })
	p.backends = slices.CompactFunc(chosen, func(a, b backend) bool { return a.Name == b.Name && a.worker == b.worker })
	for i, b := range p.backends[1:] {
		if a := p.backends[i]; a.Name == b.Name {
			return fmt.Errorf("workers %q and %q both offer a backend named %s", a.worker.label, b.worker.label, a.Name)
		}
	}
	return nil
}

// startWorker starts a worker on the first instance and returns what it offers.
func (p *Pool) startWorker(ctx context.Context, w *worker) ([]backend, error) {
	if len(w.command) == 0 {
		return nil, fmt.Errorf("worker %q has no command", w.label)
	}
	var err error
	if w.offers, err = p.supervisor(p.instances[0], w).start(ctx); err != nil {
		return nil, err
	}
	offered := make([]backend, len(w.offers))
	for i, b := range w.offers {
		offered[i] = backend{b, w}
	}
	return offered, cmp.Or(p.adoptOperator(w), p.reserveDevice(w))
}

// adoptOperator takes the first worker's declaration. The ranges and the rule of any other must
// allow all that it does, which is sure only if they are the same.
func (p *Pool) adoptOperator(w *worker) error {
	if p.declarer == nil {
		p.declarer, p.op = w, operator.For(w.declared)
	} else if !reflect.DeepEqual(w.declared, p.declarer.declared) {
		return fmt.Errorf("workers %q and %q declare the operator %s differently; give them the same fields, work and rule",
			p.declarer.label, w.label, operator.Name(w.declared))
	}
	return nil
}

// command returns that of the worker for a backend's family.
func (c Plan) command(name string) ([]string, error) {
	switch resolve.Family(name) {
	case resolve.FamilyBuiltin:
		return builtinCommand, nil
	case resolve.FamilyTorch:
		return c.Torch, nil
	case resolve.FamilyOneDNN:
		return oneDNNCommand()
	}
	return nil, unknownBackend(name)
}

// CheckNames refuses, without starting anything, a backend that no worker could offer.
func (c Plan) CheckNames() error {
	if len(c.Workers) > 0 {
		return nil
	}
	names, err := c.namesBeside(nil)
	if i := slices.IndexFunc(names, isCustom); i >= 0 {
		return unknownBackend(names[i])
	}
	return err
}

// isCustom reports whether only a user's worker could offer the backend.
func isCustom(name string) bool { return resolve.Family(name) == "" }

func unknownBackend(name string) error {
	known := slices.Clone(families)
	for _, b := range resolve.Builtins("") {
		known = append(known, b.Name)
	}
	return fmt.Errorf("unknown backend %.64q: choose from %s, or add a --worker that offers it", name, strings.Join(known, ", "))
}

func oneDNNCommand() ([]string, error) {
	const program = "convtune-onednn"
	places := []string{program}
	if self, err := os.Executable(); err == nil {
		places = []string{filepath.Join(filepath.Dir(self), program), program}
	}
	for _, place := range places {
		if path, err := exec.LookPath(place); err == nil {
			return []string{path}, nil
		}
	}
	return nil, errors.New(program + " is neither beside convtune nor on PATH: install it with " +
		"`go install ./cmd/convtune-onednn`, and oneDNN 3 with `conda install -c conda-forge onednn`")
}

var validName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,63}$`)

// checkOffers vets the backends of a hello, whose names end up in tables and code.
func checkOffers(op *profile.Operator, offers []profile.Backend) error {
	if len(offers) == 0 {
		return errors.New("it offers no backends")
	}
	seen := map[string]bool{}
	for i, b := range offers {
		switch {
		case !validName.MatchString(b.Name):
			return fmt.Errorf("backend name %.80q must be a letter and up to 63 more letters, digits, dots, underscores or hyphens", b.Name)
		case seen[b.Name]:
			return fmt.Errorf("it offers %s twice", b.Name)
		}
		if err := op.Check(b); err != nil {
			return err
		}
		seen[b.Name] = true
		offers[i].Version = printable(b.Version)
	}
	return nil
}

func backendNames(backends []backend) []string {
	names := make([]string, len(backends))
	for i, b := range backends {
		names[i] = b.Name
	}
	return names
}

// filter returns the elements that keep accepts, in a new slice.
func filter[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(v T) bool { return !keep(v) })
}
