package formats

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/convtune/convtune/conv"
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
	"sh":         "strideh strideheight hstride stridey convstrideh verticalstride",
	"sw":         "stridew stridewidth wstride stridex convstridew horizontalstride",
	"ph":         "padh paddingh padheight paddingheight hpad pady padtop paddingtop pt verticalpadding",
	"pw":         "padw paddingw padwidth paddingwidth wpad padx padleft paddingleft pl horizontalpadding",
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
	colHeldOut:   "",
	colDeclared:  "",
	colBackend:   "algo algorithm alg solver impl implementation library lib method provider variant backendname algoname kernelname",
}

// settingTitles lists the titles of each setting's column, in the order of settingNames.
// One after a bar may mean something else, so it counts only if no earlier one is
// there and its first value fits.
var settingTitles = [...]string{
	"dtype datatype | precision type dt",
	"threads nthreads numthreads nthr threadcount ompnumthreads | thread cores ncores numcores",
	"| layout memoryformat dataformat datalayout format",
	"direction propkind | pass dir prop phase mode op",
	"| device engine",
	"includesetup",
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

// glossed is a title with an explanation, such as "R (Filter height)".
var glossed = regexp.MustCompile(`^(.+?) ?\((.+)\)$`)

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

// glossedColumns returns the sizes that a title with an explanation gives. A letter
// means many things, so it counts only if the explanation bears it out.
func glossedColumns(title string, letters map[string][]string) []string {
	match := glossed.FindStringSubmatch(title)
	if match == nil {
		return nil
	}
	name, gloss := normalizeTitle(match[1]), normalizeTitle(match[2])
	names, isLetter := letters[name]
	if !isLetter {
		names = columnsByTitle[name]
	}
	switch {
	case len(name) > 1 && columnsByTitle[name+gloss] != nil: // stride (h)
		names = columnsByTitle[name+gloss]
	case len(name) > 1:
	case len(gloss) > 2 && columnsByTitle[gloss] != nil:
		names = columnsByTitle[gloss]
	case isLetter && (name == "p" || name == "q"): // which are only checked
		return names
	case !describes(match[2], names):
		return nil
	}
	if names == nil || !slices.Contains(conv.Columns(), names[0]) {
		return nil
	}
	return names
}

// describes reports whether a word of an explanation begins a title of these columns,
// or is their unit.
func describes(gloss string, names []string) bool {
	titles := " px pixels " + columnAliases[strings.Join(names, " ")]
	words := titleWords(gloss)
	if slices.Contains(words, "output") && !strings.Contains(titles, " output") {
		return false
	}
	return slices.ContainsFunc(words, func(word string) bool {
		return (len(word) > 3 || word == "px") && strings.Contains(titles, " "+word)
	})
}

// titleWords returns the runs of letters and digits in a text, in lower case.
func titleWords(text string) []string {
	text = text[:min(len(text), 1<<10)] // a line may have megabytes
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}
