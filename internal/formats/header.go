package formats

import (
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
)

// Columns that are not part of a shape.
const (
	colShape   = "shape" // a literal, read if the table has no columns of numbers
	colNetwork = "network"
	colName    = "name"
	colCount   = "count"
	colDefault = "default"
	colBackend = "backend"
	colHeldOut = "held_out"
	// One cell of this column has the backends as their workers declared them, as JSON.
	colDeclared = "declared_backends"
	// The output's size is read only to check that it is not the padding.
	colOutH, colOutW = "P", "Q"
)

// geometry is in the title of a column that would change the shape.
var geometry = regexp.MustCompile(`stride|pad|dilat`)

var notPadding = strings.NewReplacer("padded", "", "scratchpad", "")

// maxGeometry is more than any stride, padding or dilation in use.
const maxGeometry = 256

// header says what each cell of a table's rows holds.
type header struct {
	line      int
	delimiter rune
	titles    []string
	sizes     []sizeColumn
	depths    []depthColumn
	times     []timeColumn // sorted by backend, once they are chosen
	settings  []settingColumn
	index     map[string]int // of every column, by its own name
	ignored   []int
	warnings  []string

	firstRows     [][]string
	rowPerBackend bool
	declared      profile.Profile // has only backends

	operator   *profile.Operator // nil for convolution
	op         operator.Operator // likewise, once its fields are known
	shapesOnly bool              // no times are read, so a setting that can't be read does no harm
}

type settingColumn struct{ index, setting int }

type sizeColumn struct {
	index int
	names []string // two if the cell gives both axes
}

// findHeader returns the first line that names a shape's columns, or nil.
func findHeader(lines []string, op *profile.Operator) *header {
	for i, line := range lines {
		// A list may name its numbers in a comment, but NumPy puts a table's header there.
		if isComment(line) && !strings.HasPrefix(line, "#,") && !strings.Contains(line, "_us") && !strings.Contains(line, "_ms") {
			continue
		}
		for _, delimiter := range ",;\t|" {
			if titles := splitCells(line, delimiter); op == nil && hasShapeColumns(titles) || isFieldHeader(titles, op) {
				return &header{line: i + 1, delimiter: delimiter, titles: titles, operator: op}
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

// tooWide reports whether a line has more cells than a row may.
func tooWide(line string, delimiter rune) bool {
	if len(line) < maxCells {
		return false
	}
	cells, quoted := 1, false
	for _, r := range line {
		if quoted = quoted != (r == '"'); r == delimiter && !quoted {
			cells++
		}
	}
	return cells > maxCells
}

func splitCells(line string, delimiter rune) []string {
	if tooWide(line, delimiter) {
		return nil
	}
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
		if cell == "" || isDigit(cell[0]) && isDigit(cell[len(cell)-1]) {
			continue
		}
		cell = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' })
		if bare, quoted := strings.CutPrefix(cell, "'"); quoted && text.Cell(bare) == cell {
			cell = bare
		}
		cells[i] = cell
	}
	return cells
}

// mapColumns finds the column that each title names. The head of the file has the first rows.
func (h *header) mapColumns(head []string) error {
	for h.titles[len(h.titles)-1] == "" {
		h.titles = h.titles[:len(h.titles)-1]
	}
	h.index = map[string]int{}
	for _, line := range head[h.line:] {
		if cells := splitCells(line, h.delimiter); len(cells) >= len(h.titles) && !h.isIgnoredRow(cells) {
			h.firstRows = append(h.firstRows, cells)
		}
	}
	if err := h.findFields(); err != nil {
		return err
	}
	letters, capitalized := h.letters(), h.capitalized()
	var unknown []int
	if h.operator == nil {
		h.depths = h.findDepths()
	}
	for i, title := range h.titles {
		if h.isSize(i) || title == colOperator || slices.ContainsFunc(h.depths, func(c depthColumn) bool { return c.index == i }) {
			continue
		}
		names, isLetter := letters[normalizeTitle(title)]
		if !isLetter {
			names = columnsByTitle[normalizeTitle(title)]
		}
		if h.operator != nil && names != nil && (isLetter || slices.Contains(conv.Columns(), names[0])) {
			names = nil
		}
		var err error
		switch time, isTime := parseTimeTitle(title, capitalized); {
		case slices.Equal(names, []string{colBackend}) && h.has(colBackend):
			unknown = append(unknown, i)
		case names != nil:
			err = h.addColumns(i, names)
		case isTime && (!strings.HasSuffix(strings.ToLower(title), "(s)") || glossedColumns(title, letters) == nil):
			time.index = i
			h.times = append(h.times, time)
		case title != "":
			unknown = append(unknown, i)
		}
		if err != nil {
			return err
		}
	}
	unknown, err := h.findSettings(unknown)
	if err != nil {
		return err
	}
	for _, i := range unknown { // an explained title gives only what no plain one does
		if names := glossedColumns(h.titles[i], letters); names == nil || h.operator != nil || slices.ContainsFunc(names, h.has) {
			h.ignored = append(h.ignored, i)
		} else if err := h.addColumns(i, names); err != nil {
			return err
		}
	}
	if h.operator != nil {
		return nil
	}
	return cmp.Or(h.checkRequired(), h.checkIgnored())
}

// readDeclared takes the backends that a written table declares.
func (h *header) readDeclared() (err error) {
	if i, ok := h.index[colDeclared]; ok && h.firstValue(i) != "" {
		err = json.Unmarshal([]byte(h.firstValue(i)), &h.declared.Backends)
	}
	for i, b := range h.declared.Backends {
		err = cmp.Or(err, checkBackendName(b.Name), h.operator.Check(b))
		h.declared.Backends[i] = declaration(b)
	}
	if err != nil {
		return fmt.Errorf("column %s: %w; without it, the rules are inferred", colDeclared, err)
	}
	return nil
}

func (h *header) has(name string) bool {
	_, ok := h.index[name]
	return ok
}

// letters returns what single letters mean where that is not our shorthand. A column R
// shows that they are cuDNN's, and P beside Q is the output's size.
func (h *header) letters() map[string][]string {
	has := func(letter string) bool {
		return slices.ContainsFunc(h.titles, func(title string) bool {
			name, _, _ := strings.Cut(title, "(")
			return normalizeTitle(name) == letter
		})
	}
	letters := map[string][]string{}
	if has("r") {
		letters = map[string][]string{"k": {"m"}, "r": {"kh"}, "s": {"kw"}, "u": {"sh"}, "v": {"sw"}, "p": nil}
	}
	if has("p") && has("q") {
		letters["p"], letters["q"] = []string{colOutH}, []string{colOutW}
	}
	return letters
}

// findSettings takes the columns that hold settings, and returns the rest.
func (h *header) findSettings(columns []int) (rest []int, err error) {
	byTitle := map[string][]int{}
	for _, i := range columns {
		title := normalizeTitle(h.titles[i])
		byTitle[title] = append(byTitle[title], i)
	}
	for setting, titles := range settingTitles {
		sure := true
		for _, title := range strings.Fields(titles) {
			sure = sure && title != "|"
			for _, i := range byTitle[title] {
				if !sure && (h.has(settingNames[setting]) || !h.fits(i, setting)) {
					continue
				}
				if err := h.assign(i, settingNames[setting]); err != nil {
					return nil, err
				}
				h.settings = append(h.settings, settingColumn{i, setting})
				columns = filter(columns, func(other int) bool { return other != i })
			}
		}
	}
	return columns, nil
}

// fits reports whether a column's first value is one of a setting's. Inference proves
// nothing, since its opposite is training, which is no pass.
func (h *header) fits(column, setting int) bool {
	for _, cells := range h.firstRows {
		if cell := cells[column]; !isMissing(cell) && !strings.EqualFold(cell, "inference") {
			value, err := settingParsers[setting](cell)
			return err == nil && (settingNames[setting] != "device" || h.has(colDeclared) || slices.Contains(usualDevices, value))
		}
	}
	return false
}

func (h *header) firstValue(column int) string {
	for _, cells := range h.firstRows {
		if !isMissing(cells[column]) {
			return cells[column]
		}
	}
	return ""
}

// capitalized reports whether every title starts with a capital, which then says
// nothing about how a backend spells its name.
func (h *header) capitalized() bool {
	return !slices.ContainsFunc(h.titles, func(title string) bool {
		return title != "" && (unicode.IsLower(rune(title[0])) || title[1:] != strings.ToLower(title[1:]))
	})
}

func (h *header) addColumns(i int, names []string) error {
	if slices.Contains(conv.Columns(), names[0]) {
		h.sizes = append(h.sizes, sizeColumn{index: i, names: names})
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
		return fmt.Errorf("the header has no column %s; a table needs c, h, w, m, kh and kw, unless it is for another --operator", name)
	}
	return nil
}

// checkIgnored refuses to take a default for what an unknown column seems to give.
func (h *header) checkIgnored() error {
	for _, i := range h.ignored {
		title, first := normalizeTitle(h.titles[i]), h.firstValue(i)
		word := geometry.FindString(notPadding.Replace(title))
		if word == "" || h.sizes == nil || !strings.ContainsAny(first, "0123456789") {
			continue
		}
		if v, err := strconv.ParseFloat(first, 64); err == nil && (v > maxGeometry || v != math.Trunc(v)) { // a result, such as pad_waste
			continue
		}
		if vertical, horizontal := word[:1]+"h", word[:1]+"w"; !h.has(vertical) && !h.has(horizontal) {
			return fmt.Errorf("column %.40q seems to be part of the shape; call it %s or %s, or %s for both, or remove it", h.titles[i], vertical, horizontal, word[:1])
		}
	}
	return nil
}

// isIgnoredRow recognises empty rows, comments, rules and a repeated header.
func (h *header) isIgnoredRow(cells []string) bool {
	if cells[0] != "" && isDigit(cells[0][0]) && cells[0] != h.titles[0] {
		return false
	}
	full := len(cells) >= len(h.titles)
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.Trim(cell, "-:") != "" }) ||
		isComment(cells[0]) && (!full || h.isSize(0)) ||
		full && slices.Equal(cells[:len(h.titles)], h.titles)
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
			return name != colNetwork && name != colName && name != colDefault && name != colBackend && name != colDeclared && name != colOperator
		}
	}
	return h.isSize(column) || slices.ContainsFunc(h.times, func(c timeColumn) bool { return c.index == column })
}
