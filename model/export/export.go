// Package export writes a model's decision tree as source code that needs
// nothing of convtune. For every valid shape, the code picks what
// [model.Model.Select] picks.
package export

import (
	"cmp"
	"embed"
	"fmt"
	"go/format"
	"go/token"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Options adjust an export. The zero value is ready to use.
type Options struct {
	// Package names the Go package and begins each C identifier. The default is "dispatch".
	Package string
	// Profile is the name of the model's profile, for the header.
	Profile string
	// Answers are backends, by shape, that take the place of the tree's choice.
	// Those that differ from it are written out.
	Answers map[conv.Shape]string
}

// Check refuses a package name that is not an identifier in every language.
func (o Options) Check() error {
	if !packageName.MatchString(o.pkg()) || token.IsKeyword(o.pkg()) {
		return fmt.Errorf("the package name %.70q must be a letter and up to 63 letters, digits and underscores, and not a Go keyword", o.Package)
	}
	return nil
}

func (o Options) pkg() string { return cmp.Or(o.Package, "dispatch") }

//go:embed templates
var templateFiles embed.FS

var (
	templates   = template.Must(template.ParseFS(templateFiles, "templates/*"))
	packageName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)
)

// Formats returns the names that [Code] takes.
func Formats() []string { return []string{"go", "c", "python", "torch"} }

// Code calls the one of [Go], [C], [Python] and [Torch] that format names.
func Code(format string, m *model.Model, o Options) ([]byte, error) {
	switch format {
	case "go":
		return Go(m, o)
	case "c":
		return C(m, o)
	case "python":
		return Python(m, o)
	case "torch":
		return Torch(m, o)
	}
	return nil, fmt.Errorf("format is %.20q, but must be one of %s", format, strings.Join(Formats(), ", "))
}

// Go returns a Go file that declares Shape, Backend and Select.
func Go(m *model.Model, o Options) ([]byte, error) {
	header, code, err := render(m, o, golang, m.Info().Backends)
	if err != nil {
		return nil, err
	}
	return format.Source([]byte(header + code))
}

// C returns a header for C99 or C++ that declares PACKAGE_shape,
// PACKAGE_backend and PACKAGE_select.
func C(m *model.Model, o Options) ([]byte, error) {
	header, code, err := render(m, o, c99(o.pkg()), m.Info().Backends)
	return []byte(header + code), err
}

// Python returns a module that declares Shape and select.
func Python(m *model.Model, o Options) ([]byte, error) {
	header, code, err := render(m, o, python, m.Info().Backends)
	if err != nil {
		return nil, err
	}
	const doc = `"""select(Shape(...)) names the fastest convolution backend for a shape."""`
	return []byte(header + doc + "\n\n" + torch.Source("shape") + "\n\n" + code), nil
}

// Torch returns a Python module whose optimize(model) makes a PyTorch model use
// the tuned backends. It chooses among the model's torch backends alone.
func Torch(m *model.Model, o Options) ([]byte, error) {
	info := m.Info()
	if w := workload.Of(info.Settings); !w.IsDefault() {
		return nil, fmt.Errorf("the model is for %s, but the torch export runs only forward float32 on the CPU", w.Describe())
	}
	callable := slices.DeleteFunc(slices.Clone(info.Backends), func(b profile.Backend) bool {
		return !slices.Contains(torch.Backends, b.Name)
	})
	if len(callable) == 0 {
		return nil, fmt.Errorf("the model ranks none of %s; choose another profile, or run `convtune tune --backends torch`",
			strings.Join(torch.Backends, ", "))
	}
	header, code, err := render(m, o, python, callable)
	if err != nil {
		return nil, err
	}
	const doc = `"""optimize(model) makes each convolution call its fastest backend; see also choices() and undo()."""`
	settings := fmt.Sprintf("LAYOUT = %q\nTHREADS = %d\n", info.Settings.Layout, max(info.Settings.Threads, 1))
	return []byte(header + doc + "\n\n" + torch.Bundle(
		torch.Source("requirements"), "require_torch()\n", torch.Source("shape"), code, settings, torch.Source("arguments"),
		torch.Source("backends"), torch.Source("guards"), torch.Source("trial"), torch.Source("layer"), torch.Source("export"),
	)), nil
}

// render writes the tree in one language, choosing among the given backends.
func render(m *model.Model, o Options, lang language, among []profile.Backend) (header, code string, err error) {
	if err := o.Check(); err != nil {
		return "", "", err
	}
	p, err := newProgram(m, o, lang, among)
	if err != nil {
		return "", "", err
	}
	var out strings.Builder
	err = templates.ExecuteTemplate(&out, lang.template, p)
	return describe(m, o.Profile, lang.comment), out.String(), err
}
