// Package report shows a model and its evidence as one HTML page, which needs
// no script and makes no request.
package report

import (
	"embed"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// Input is what a page shows.
type Input struct {
	Store      string // the path of its file
	Profile    profile.Profile
	Model      *model.Model      // the profile's own, or nil
	Evaluation *train.Evaluation // that was stored with the model, or nil
	Samples    []profile.Sample
	Pins       []snapshot.Pin
	Notes      []string // warnings for the top of the page
}

// From returns a resolver's own profile, and never a model that it has borrowed.
func From(store string, r *resolve.Resolver) Input {
	p := r.Profile
	in := Input{Store: store, Profile: p.Profile, Samples: p.Samples(), Pins: p.PinList(), Notes: r.Warnings}
	in.Model, _ = r.OwnModel()
	if json.Unmarshal([]byte(p.Evaluation), &in.Evaluation) != nil {
		in.Evaluation = nil
	}
	return in
}

// Frame is what surrounds a report, and may differ from one visit to the next.
type Frame struct {
	Profiles []resolve.Summary // all that the store has
	Form     *Form             // only a server has one, and so can show the other profiles
}

// Page is a report whose slow parts are done. Goroutines may share it.
type Page struct {
	Title, Example string // the second is a shape
	Head, Sections template.HTML
	Colours        palette

	origin Input // only its store and its profile's name
}

// Hint points the commands that a text advises at the page's store and profile.
func (p *Page) Hint(text string) template.HTML { return p.origin.hint(text) }

// view is the data of the templates "head" and "sections".
type view struct {
	Input
	Info     model.Info
	Warnings []template.HTML
	Tiles    []tile
	Searched []profile.Backend // those with parameters, if Info has only some configurations
	Colours  palette
	Tree     treeView
	Wins     winsView
	Regret   regretView
	Networks networksView
	Mistakes []mistakes
}

//go:embed templates
var files embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"duration": text.Duration,
	"bytes":    text.Bytes,
	"count":    count,
	"join":     strings.Join,
	"ratio":    ratio,
	"atLeast":  atLeast,
	"few":      few,
	"percent":  func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) },
	"number":   func(v float64) string { return fmt.Sprintf("%.6g", v) },
	"quantity": quantity,
	"change":   func(ratio float64) string { return fmt.Sprintf("%+.0f%%", 100*(ratio-1)) },
	"machine":  machine.Name,
	"minus":    func(a, b float64) float64 { return a - b },
}).ParseFS(files, "templates/*"))

// Build prepares a page. It trains nothing.
func Build(in Input) (*Page, error) {
	v := view{Input: in, Info: model.Info{Machine: in.Profile.Machine, Settings: in.Profile.Settings, Backends: in.Profile.Backends}}
	if in.Model != nil {
		v.Info, v.Tiles = in.Model.Info(), regretTiles(in)
		v.Searched = slices.DeleteFunc(slices.Clone(in.Profile.Backends), func(b profile.Backend) bool { return len(b.Params) == 0 })
	}
	colours := newPalette(v.Info.Backends, picksOf(in.Model), winsOf(in.Samples))
	v.Warnings, v.Colours, v.Wins = notes(in), colours, newWinsView(in, colours)
	if in.Model != nil {
		v.Tree, v.Regret = newTreeView(in.Model, colours), newRegretView(in)
		v.Networks, v.Mistakes = newNetworksView(in.Model, in.Samples), newMistakes(in.Model, in.Samples)
	}
	head, err := fragment("head", v)
	if err != nil {
		return nil, err
	}
	sections, err := fragment("sections", v)
	if err != nil {
		return nil, err
	}
	origin := Input{Store: in.Store, Profile: profile.Profile{Name: in.Profile.Name}}
	example := "c=64,h=56,w=56,m=128,k=3,p=1"
	if in.Profile.Operator != nil && len(in.Samples) > 0 {
		example = in.Samples[len(in.Samples)/2].Key().String()
	}
	return &Page{Title: in.Profile.Name, Example: example, Head: head, Sections: sections, Colours: colours, origin: origin}, nil
}

// Write writes the page. A form asks for the same address, with the parameters of a [Form].
func (p *Page) Write(w io.Writer, frame Frame) error {
	return templates.ExecuteTemplate(w, "page", struct {
		*Page
		Frame
		DB string
	}{p, frame, option("db", p.origin.Store)})
}

// WriteError writes a page that has only a message, and the way to the profiles.
func WriteError(w io.Writer, title, message string, profiles []resolve.Summary) error {
	return templates.ExecuteTemplate(w, "error", struct {
		Title, Message string
		Frame
	}{title, message, Frame{profiles, &Form{}}})
}

func fragment(name string, v view) (template.HTML, error) {
	var out strings.Builder
	err := templates.ExecuteTemplate(&out, name, v)
	return template.HTML(out.String()), err //nolint:gosec // html/template escaped it
}

func ratio(r float64) string { return fmt.Sprintf("%.3f×", r) }

func quantity(n int, noun string) string { return count(n) + " " + english.PluralWord(n, noun, "") }

// atLeast marks a figure that rests on a timing that was stopped early.
func atLeast(bounded bool) string {
	if bounded {
		return "≥ "
	}
	return ""
}

// few lists the first of some names.
func few(names []string) string {
	const shown = 3
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// count spells a number with commas between its thousands.
func count(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}
