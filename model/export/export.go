// Package export writes a model's decision tree as source code that needs
// nothing of convtune. For every valid shape, the code picks what
// [model.Model.Select] picks, and ranks as [model.Model.Predict] does.
package export

import (
	"cmp"
	"fmt"
	"go/token"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/formats/codegen"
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
	// ShapeAnswers are more of them, for shapes of any operator.
	ShapeAnswers map[profile.Shape]string
	// Backends are the profile's. With them, Answers may name a backend or a
	// configuration that the model does not.
	Backends []profile.Backend
	// Doubts are the profile's, for the header.
	Doubts []string
}

// Check refuses a package name that is not an identifier in every language.
func (o Options) Check() error {
	if !packageName.MatchString(o.pkg()) || token.IsKeyword(o.pkg()) {
		return fmt.Errorf("the package name %.70q must be a letter and up to 63 letters, digits and underscores, and not a Go keyword", o.Package)
	}
	return nil
}

func (o Options) pkg() string { return cmp.Or(o.Package, "dispatch") }

var packageName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)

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

// Go returns a Go file that declares Shape, Backend, Select and Rank.
func Go(m *model.Model, o Options) ([]byte, error) {
	return render(m, o, codegen.Go(o.pkg()), "")
}

// C returns a header for C99 or C++ that declares PACKAGE_shape,
// PACKAGE_backend, PACKAGE_select and PACKAGE_rank.
func C(m *model.Model, o Options) ([]byte, error) {
	return render(m, o, codegen.C(o.pkg()), "")
}

// Python returns a module that declares Shape, select and rank.
func Python(m *model.Model, o Options) ([]byte, error) {
	return render(m, o, codegen.Python, `"""select(Shape(...)) names the fastest backend for a shape, and rank lists the choices."""`+"\n\n")
}

// Torch returns a Python module whose optimize(model) makes a PyTorch model use
// the tuned backends. It chooses among the model's torch backends alone.
func Torch(m *model.Model, o Options) ([]byte, error) {
	info := m.Info()
	if w := workload.Of(info.Settings); !w.IsDefault() {
		return nil, fmt.Errorf("the model is for %s, but the torch export runs only forward float32 convolutions on the CPU", w.Describe())
	}
	callable := func(backend string) bool { return slices.Contains(torch.Backends, backend) }
	if !slices.ContainsFunc(info.Backends, func(b profile.Backend) bool { return callable(b.Name) }) {
		return nil, fmt.Errorf("the model ranks none of %s; choose another profile, or run `convtune tune --backends torch`",
			strings.Join(torch.Backends, ", "))
	}
	header, code, err := selectCode(m, o, codegen.Python, callable)
	if err != nil {
		return nil, err
	}
	const doc = `"""optimize(model) makes each convolution call its fastest backend; see also choices() and undo()."""`
	settings := fmt.Sprintf("LAYOUT = %q\nTHREADS = %d\n", info.Settings.Layout, max(info.Settings.Threads, 1))
	return []byte(header + doc + "\n\n" + torch.Export(code+"\n\n"+settings)), nil
}

// render returns a whole file, which chooses among all the model's backends.
func render(m *model.Model, o Options, lang codegen.Language, doc string) ([]byte, error) {
	header, code, err := selectCode(m, o, lang, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	return []byte(header + doc + code), nil
}

// describe returns the comment that opens a file.
func describe(m *model.Model, o Options, lang codegen.Language, backends []profile.Backend) string {
	info, size := m.Info(), fmt.Sprintf("%d leaves", m.Leaves())
	if m.Leaves() == 1 {
		size = "one leaf"
	}
	regret := "unknown; too few shapes to hold some out"
	if h := info.HeldOut; h != nil {
		regret = fmt.Sprintf("%.3f geomean on %d held-out shapes; always %s %.3f", h.Regret, h.Shapes, h.Single, h.SingleRegret)
		if h.DefaultRegret > 0 {
			regret += fmt.Sprintf("; default rule %.3f", h.DefaultRegret)
		}
	}
	return lang.Header(profile.Profile{Name: o.Profile, Machine: info.Machine, Settings: info.Settings, Backends: backends, Doubts: o.Doubts},
		codegen.Note{Label: "Model", Value: fmt.Sprintf("%s, %s, trained on %d shapes", m.Version(), size, info.Shapes)},
		codegen.Note{Label: "Regret", Value: regret})
}
