package report

import (
	"fmt"
	"html"
	"html/template"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// tile is a figure at the top of the page.
type tile struct{ Value, Label string }

// regretTiles sets the default rule beside the model only on the same shapes.
func regretTiles(in Input) (tiles []tile) {
	h := in.Model.Info().HeldOut
	if h == nil {
		return nil
	}
	results := map[string]train.Result{"model": {Geomean: h.Regret}, "always " + h.Single: {Geomean: h.SingleRegret}}
	var same *train.SameShapes
	if e := in.Evaluation; e != nil {
		same = e.SameShapes
		for _, r := range e.Results {
			results[r.Name] = r
		}
	}
	add := func(r train.Result, label string) {
		tiles = append(tiles, tile{atLeast(r.Bounded > 0) + ratio(r.Geomean), "regret of " + label})
	}
	add(results["model"], "the model")
	if r, ok := results["default"]; ok && same == nil && r.Shapes == h.Shapes {
		add(r, "the default rule")
	}
	add(results["always "+h.Single], "always "+h.Single)
	if same != nil && same.Default.Shapes > 0 {
		add(same.Default, "the default rule, on the "+quantity(same.Default.Shapes, "shape")+" that it covers")
		add(same.Model, "the model on the same")
	}
	if h.CannotRun > 0 {
		tiles = append(tiles, tile{count(h.CannotRun), "of the model's " + count(h.Shapes) + " held-out picks could not run"})
	}
	return tiles
}

// notes are the warnings at the top of the page.
func notes(in Input) (notes []template.HTML) {
	list := slices.Clone(in.Notes)
	for _, doubt := range in.Profile.Doubts {
		list = append(list, "These times are in doubt: "+doubt)
	}
	switch {
	case in.Model == nil:
		list = append(list, "This profile has no model of its own yet. `convtune train` makes one from its "+quantity(len(in.Samples), "measured shape")+".")
	case trainable(in) > in.Model.Info().Shapes:
		list = append(list, fmt.Sprintf("The model is behind: it was trained on %s, and the profile has %s. `convtune train` brings it up to date.",
			quantity(in.Model.Info().Shapes, "shape"), count(len(in.Samples))))
	}
	for _, note := range list {
		notes = append(notes, in.hint(note))
	}
	return notes
}

// trainable counts the shapes on which one of the model's backends has a median.
func trainable(in Input) (n int) {
	ranked := map[string]bool{}
	for _, b := range in.Model.Info().Backends {
		ranked[b.Name] = true
	}
	for _, s := range in.Samples {
		if slices.ContainsFunc(s.Measurements, func(m profile.Measurement) bool { return ranked[m.Backend] && stats.HasMedian(m) }) {
			n++
		}
	}
	return n
}

var (
	command   = regexp.MustCompile("`convtune [a-z]+`")
	plainWord = regexp.MustCompile(`^[\pL\pN_./+-]+$`)
)

// hint points the commands that a text advises at the page's store and profile.
func (in Input) hint(text string) template.HTML {
	flags := option("db", in.Store)
	if in.Profile.Name != resolve.Embedded {
		flags += option("profile", in.Profile.Name)
	}
	code := func(c string) string { return "<code>" + strings.Trim(c, "`") + html.EscapeString(flags) + "</code>" }
	return template.HTML(command.ReplaceAllStringFunc(html.EscapeString(text), code)) //nolint:gosec // both are escaped
}

// option returns a flag as a POSIX shell takes it, or nothing if there is no value.
func option(name, value string) string {
	if value == "" {
		return ""
	} else if !plainWord.MatchString(value) {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	return " --" + name + " " + value
}
