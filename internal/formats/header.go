package formats

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/plain"
)

// Columns that are not part of a shape.
const (
	colShape   = "shape" // a literal, read if the table has no columns of numbers
	colNetwork = "network"
	colName    = "name"
	colCount   = "count"
	colDefault = "default"
)

// columnAliases lists, for each column or pair of columns, its other common titles
// in normalized form.
var columnAliases = map[string]string{
	"n":          "batch batchsize mb minibatch bs",
	"c":          "inchannels inputchannels channelsin channels cin inc ic ci inch",
	"h":          "height inh ih hin hi inheight inputheight inputh",
	"w":          "width inw iw win wi inwidth inputwidth inputw",
	"m":          "outchannels outputchannels channelsout filters numfilters cout outc oc co outch",
	"kh":         "kernelh kernelheight kernelsizeh filterh filterheight filh fh",
	"kw":         "kernelw kernelwidth kernelsizew filterw filterwidth filw fw",
	"sh":         "strideh strideheight hstride stridey convstrideh",
	"sw":         "stridew stridewidth wstride stridex convstridew",
	"ph":         "padh paddingh padheight paddingheight hpad pady padtop paddingtop pt",
	"pw":         "padw paddingw padwidth paddingwidth wpad padx padleft paddingleft pl",
	"groups":     "g group groupcount numgroups",
	"dh":         "dilationh dilationheight dilationy",
	"dw":         "dilationw dilationwidth dilationx",
	"pb":         "padbottom paddingbottom",
	"pr":         "padright paddingright",
	"transposed": "transpose istransposed deconv",
	"oph":        "outputpaddingh outpadh",
	"opw":        "outputpaddingw outpadw",
	"h w":        "hw inputsize imagesize insize",
	"kh kw":      "k kernel kernelsize kernelshape ksize filtersize",
	"sh sw":      "s stride strides",
	"ph pw":      "p pad pads padding",
	"dh dw":      "d dilation dilations",
	"oph opw":    "outputpadding",
	colShape:     "",
	colNetwork:   "net model",
	colName:      "names layer layers layername",
	colCount:     "repeats repeat occurrences",
	colDefault:   "defaultbackend",
}

// columnsByTitle maps a normalized title to the one or two columns that it gives.
var columnsByTitle = func() map[string][]string {
	byTitle := map[string][]string{}
	for columns, titles := range columnAliases {
		for _, title := range strings.Fields(titles + " " + normalizeTitle(columns)) {
			byTitle[title] = strings.Fields(columns)
		}
	}
	return byTitle
}()

// cuDNN's letters clash with the shorthands k and s; a column r shows that they are meant.
var cudnnTitles = map[string][]string{"k": {"m"}, "r": {"kh"}, "s": {"kw"}, "u": {"sh"}, "v": {"sw"}, "p": nil}

var (
	// The only prefix of seconds outside ASCII is micro, so an invalid byte is that.
	timeTitle    = regexp.MustCompile(`^(.+?)(?:[_ -]| ?[(\[])((?i)[nuµμ\x{fffd}m]?s)[)\]]?$`)
	microseconds = map[string]float64{"ns": 1e-3, "us": 1, "µs": 1, "μs": 1, invalid + "s": 1, "ms": 1e3, "s": 1e6}
)

// header says what each cell of a table's rows holds.
type header struct {
	line      int
	delimiter rune
	titles    []string
	sizes     []sizeColumn
	times     []timeColumn   // sorted by backend
	index     map[string]int // of every column, by its own name
	ignored   []string
}

type sizeColumn struct {
	index int
	names []string // two if the cell gives both axes
}

type timeColumn struct {
	index   int
	backend string
	scale   float64 // to microseconds
}

// findHeader returns the first line that names a shape's columns, or nil.
func findHeader(lines []string) *header {
	for i, line := range lines {
		// A list may name its numbers in a comment, but NumPy puts a table's header there.
		if isComment(line) && !strings.HasPrefix(line, "#,") && !strings.Contains(line, "_us") && !strings.Contains(line, "_ms") {
			continue
		}
		for _, delimiter := range ",;\t|" {
			if titles := splitCells(line, delimiter); hasShapeColumns(titles) {
				return &header{line: i + 1, delimiter: delimiter, titles: titles}
			}
		}
	}
	return nil
}

// spreadsheetError is a cell such as #DIV/0! or #N/A.
var spreadsheetError = regexp.MustCompile(`^#([A-Z/0]+[!?]|N/A)`)

func isComment(line string) bool {
	return strings.HasPrefix(strings.TrimSpace(line), "#") && !spreadsheetError.MatchString(line)
}

func hasShapeColumns(titles []string) bool {
	known := 0
	for _, title := range titles {
		columns := columnsByTitle[normalizeTitle(title)]
		if slices.Equal(columns, []string{colShape}) && strings.EqualFold(title, colShape) {
			return true
		}
		if len(columns) > 0 && slices.Contains(conv.Columns(), columns[0]) {
			known++
		}
	}
	return known >= 3
}

func splitCells(line string, delimiter rune) []string {
	cells, err := newCSVReader(strings.NewReader(line), delimiter).Read()
	if err != nil {
		return nil
	}
	return trimCells(cells)
}

func newCSVReader(r io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.FieldsPerRecord = delimiter, -1
	reader.TrimLeadingSpace = delimiter != '\t'
	return reader
}

// trimCells removes the space around cells, and what protects them from a spreadsheet.
func trimCells(cells []string) []string {
	for i, cell := range cells {
		cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' })
		if bare, quoted := strings.CutPrefix(cell, "'"); quoted && plain.Cell(bare) == cell {
			cell = bare
		}
		cells[i] = cell
	}
	return cells
}

// normalizeTitle keeps a title's letters and digits, in lower case. An invalid byte
// counts as a letter, or Nº would pass for n.
func normalizeTitle(title string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == unicode.ReplacementChar {
			return unicode.ToLower(r)
		}
		return -1
	}, title)
}

// mapColumns finds the column that each title names.
func (h *header) mapColumns() error {
	for h.titles[len(h.titles)-1] == "" {
		h.titles = h.titles[:len(h.titles)-1]
	}
	h.index = map[string]int{}
	cudnn := slices.ContainsFunc(h.titles, func(title string) bool { return normalizeTitle(title) == "r" })
	capitalized := h.capitalized()
	for i, title := range h.titles {
		names := columnsByTitle[normalizeTitle(title)]
		if letter, ok := cudnnTitles[normalizeTitle(title)]; ok && cudnn {
			names = letter
		}
		var err error
		switch match := timeTitle.FindStringSubmatch(title); {
		case match != nil:
			err = h.addTime(i, match[1], match[2], capitalized)
		case names != nil:
			err = h.addColumns(i, names)
		case title != "":
			h.ignored = append(h.ignored, title)
		}
		if err != nil {
			return err
		}
	}
	slices.SortFunc(h.times, func(a, b timeColumn) int { return strings.Compare(a.backend, b.backend) })
	return h.checkRequired()
}

// capitalized reports whether every title starts with a capital, which then says
// nothing about how a backend spells its name.
func (h *header) capitalized() bool {
	return !slices.ContainsFunc(h.titles, func(title string) bool {
		return title != "" && (unicode.IsLower(rune(title[0])) || title[1:] != strings.ToLower(title[1:]))
	})
}

func (h *header) addTime(i int, backend, unit string, capitalized bool) error {
	if capitalized || unit != strings.ToLower(unit) {
		backend, unit = strings.ToLower(backend), strings.ToLower(unit)
	}
	if err := checkBackendName(backend); err != nil {
		return err
	}
	if len(h.times) == maxBackends {
		return errTooManyBackends
	}
	h.times = append(h.times, timeColumn{i, backend, microseconds[unit]})
	return h.assign(i, "the time of "+backend)
}

func (h *header) addColumns(i int, names []string) error {
	if slices.Contains(conv.Columns(), names[0]) {
		h.sizes = append(h.sizes, sizeColumn{i, names})
	}
	for _, name := range names {
		if err := h.assign(i, name); err != nil {
			return err
		}
	}
	return nil
}

func (h *header) assign(i int, name string) error {
	if first, taken := h.index[name]; taken {
		return fmt.Errorf("columns %.40q and %.40q both give %s", h.titles[first], h.titles[i], name)
	}
	h.index[name] = i
	return nil
}

func (h *header) checkRequired() error {
	for _, name := range []string{"c", "h", "w", "m", "kh", "kw"} {
		if _, ok := h.index[name]; ok {
			continue
		}
		if _, ok := h.index[colShape]; ok {
			h.sizes = nil
			return nil
		}
		return fmt.Errorf("the header has no column %s; a table needs c, h, w, m, kh and kw", name)
	}
	return nil
}

// cell returns a row's text in the named column, if the table has it.
func (h *header) cell(cells []string, name string) string {
	if i, ok := h.index[name]; ok {
		return cells[i]
	}
	return ""
}

// holdsNumbers reports whether a column gives a shape, a time or a count.
func (h *header) holdsNumbers(column int) bool {
	for name, i := range h.index {
		if i == column {
			return name != colNetwork && name != colName && name != colDefault
		}
	}
	return false
}
