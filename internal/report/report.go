// Package report shows a model and its evidence as one HTML page, which needs
// no script and makes no request.
package report

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"strings"

	"github.com/convtune/convtune/internal/plain"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Input is what a page shows.
type Input struct {
	Profile profile.Profile
	Model   *model.Model
	Samples []profile.Sample // without them, the page shows only what the model knows
	Notes   []string         // warnings for the top of the page
}

// From returns what a resolver answers from. A profile's measurements are no
// evidence for a model that it has borrowed, so they are then left out.
func From(r *resolve.Resolver) Input {
	in := Input{Profile: r.Profile.Profile, Model: r.Profile.Model, Notes: r.Warnings}
	if in.Model != nil {
		in.Samples = r.Profile.Samples()
	} else if len(r.Models) > 0 {
		in.Model = r.Models[0].Model
	}
	return in
}

// Form is the state of the form that tries a shape.
type Form struct {
	Profile, Shape string
	Decision       *resolve.Decision
	Error          string
}

// Page is a report whose slow parts are done. Goroutines may share it.
type Page struct {
	Title          string
	Head, Sections template.HTML
	Colours        palette
}

// view is the data of the templates "head" and "sections".
type view struct {
	Input
	Info     model.Info
	Colours  palette
	Tree     treeView
	Wins     winsView
	Regret   regretView
	Networks networksView
}

//go:embed templates
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"duration": plain.Duration,
	"bytes":    plain.Bytes,
	"count":    count,
	"join":     strings.Join,
	"ratio":    func(r float64) string { return fmt.Sprintf("%.3f×", r) },
	"percent":  func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) },
	"number":   func(v float64) string { return fmt.Sprintf("%.6g", v) },
	"minus":    func(a, b float64) float64 { return a - b },
}).ParseFS(files, "templates/*"))

// Build prepares a page. With samples it takes about as long as training,
// because it repeats the held-out run and trains the baselines.
func Build(in Input) (*Page, error) {
	if in.Model == nil {
		return nil, fmt.Errorf("profile %s has no model yet; run `convtune train`", in.Profile.Name)
	}
	info := in.Model.Info()
	colours := newPalette(info.Backends)
	v := view{
		Input: in, Info: info, Colours: colours,
		Tree:     newTreeView(in.Model, colours),
		Wins:     newWinsView(in.Model, in.Samples, colours),
		Regret:   newRegretView(in),
		Networks: newNetworksView(in.Model, in.Samples),
	}
	head, err := fragment("head", v)
	if err != nil {
		return nil, err
	}
	sections, err := fragment("sections", v)
	if err != nil {
		return nil, err
	}
	return &Page{Title: in.Profile.Name, Head: head, Sections: sections, Colours: colours}, nil
}

// Write writes the page. A form, if one is given, asks for the same
// address with the parameters shape and profile.
func (p *Page) Write(w io.Writer, form *Form) error {
	return templates.ExecuteTemplate(w, "page", struct {
		*Page
		Form *Form
	}{p, form})
}

func fragment(name string, v view) (template.HTML, error) {
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name, v)
	return template.HTML(out.String()), err //nolint:gosec // html/template escaped it
}

// count spells a number with commas between its thousands.
func count(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}
