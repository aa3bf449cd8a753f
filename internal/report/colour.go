package report

import (
	"cmp"
	"fmt"
	"image/color"
	"maps"
	"slices"

	"github.com/convtune/convtune/profile"
)

// colour is 0xRRGGBB. It serves both CSS and gonum/plot.
type colour uint32

const (
	black     colour = 0x1c2330
	darkGrey  colour = 0x667085
	lightGrey colour = 0xe6e8ec
	grey      colour = 0xa5acb8
)

// minShare of the wins earns a colour for a backend that the tree does not pick.
const minShare = 0.03

// hues begin with those of Okabe and Ito, which suit colour-blind readers.
var hues = []colour{
	0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0x56b4e9, 0xd55e00, 0x6f4fb3, 0xb5b520,
	0x8c564b, 0x17416b, 0xf08f8f, 0x5fd0b5, 0x882255, 0x3f6b1f,
}

func (c colour) String() string { return fmt.Sprintf("#%06x", uint32(c)) }

func (c colour) RGBA() (r, g, b, a uint32) {
	return color.RGBA{R: uint8(c >> 16), G: uint8(c >> 8), B: uint8(c), A: 0xff}.RGBA()
}

// palette gives a backend the same colour all over the page.
type palette map[string]colour

// newPalette gives out the hues in the backends' order, if there are enough. Otherwise they
// go to what the tree picks or what wins most often. Any to spare go to frequent winners.
func newPalette(backends []profile.Backend, picks, wins map[string]int) palette {
	var names []string
	for _, b := range backends {
		if len(b.Params) == 0 {
			names = append(names, b.Name)
		}
	}
	p := palette{}
	if len(names) > len(hues) {
		names = slices.Sorted(maps.Keys(picks))
	}
	for _, winner := range p.portions(wins) {
		if winner.Share >= minShare && !slices.Contains(names, winner.Name) {
			names = append(names, winner.Name)
		}
	}
	if len(backends) > len(hues) {
		slices.SortStableFunc(names, func(a, b string) int { return picks[b] + wins[b] - picks[a] - wins[a] })
	}
	for i, name := range names[:min(len(names), len(hues))] {
		p[name] = hues[i]
	}
	return p
}

// legend is portions for all that have a colour, and then one for the rest.
func (p palette) legend(counts map[string]int) []portion {
	all := map[string]int{}
	for name := range p {
		all[name] = 0
	}
	maps.Copy(all, counts)
	var list, others []portion
	for _, part := range p.portions(all) {
		if part.Colour == grey {
			others = append(others, part)
		} else {
			list = append(list, part)
		}
	}
	if len(others) == 0 {
		return list
	}
	rest := others[0]
	for _, part := range others[1:] {
		rest.Name, rest.Count, rest.Share = count(len(others))+" others", rest.Count+part.Count, rest.Share+part.Share
	}
	return append(list, rest)
}

// Of returns a backend's name with its colour, which is grey if the hues ran out.
func (p palette) Of(backend string) swatch {
	if c, ok := p[backend]; ok {
		return swatch{backend, c}
	}
	return swatch{backend, grey}
}

// swatch is a name with its colour.
type swatch struct {
	Name   string
	Colour colour
}

// portion is one backend's part of a whole.
type portion struct {
	swatch
	Count        int
	Start, Share float64 // from 0 to 1
}

// portions lays counts end to end, largest first.
func (p palette) portions(counts map[string]int) []portion {
	var list []portion
	total := 0
	for name, n := range counts {
		list, total = append(list, portion{swatch: p.Of(name), Count: n}), total+n
	}
	slices.SortFunc(list, func(a, b portion) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Name, b.Name)) })
	start := 0.0
	for i := range list {
		list[i].Start, list[i].Share = start, float64(list[i].Count)/float64(max(total, 1))
		start += list[i].Share
	}
	return list
}
