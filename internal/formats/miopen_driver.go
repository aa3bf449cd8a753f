package formats

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/convtune/convtune/conv"
)

const driverProgram = "MIOpenDriver"

// driverCommand is a parsed command line of MIOpenDriver.
type driverCommand struct {
	conv.Shape
	passes, axes                 int
	depth, kernelDepth, padDepth int
	dtype, mode, padMode         string
	whole                        bool // it has the last flags that MIOpen's logger writes
}

var driverDefaults = driverCommand{
	Shape: conv.Shape{N: 100, C: 3, H: 32, W: 32, M: 32, KH: 3, KW: 3, SH: 1, SW: 1, DH: 1, DW: 1},
	axes:  2, depth: 32, kernelDepth: 3, mode: "conv",
}

// number returns where a flag's number goes, or nil if it does not bear on the shape.
func (c *driverCommand) number(flag string) *int {
	switch flag {
	case "-n", "--batchsize":
		return &c.N
	case "-c", "--in_channels":
		return &c.C
	case "-k", "--out_channels":
		return &c.M
	case "-H", "--in_h":
		return &c.H
	case "-W", "--in_w":
		return &c.W
	case "-y", "--fil_h":
		return &c.KH
	case "-x", "--fil_w":
		return &c.KW
	case "-p", "--pad_h":
		return &c.PH
	case "-q", "--pad_w":
		return &c.PW
	case "-u", "--conv_stride_h", "--conv_stride_0":
		return &c.SH
	case "-v", "--conv_stride_w", "--conv_stride_1":
		return &c.SW
	case "-l", "--dilation_h":
		return &c.DH
	case "-j", "--dilation_w":
		return &c.DW
	case "-Y", "--trans_output_pad_h":
		return &c.OPH
	case "-X", "--trans_output_pad_w":
		return &c.OPW
	case "-g", "--group_count":
		return &c.Groups
	case "-F", "--forw":
		return &c.passes
	case "-_", "--spatial_dim":
		return &c.axes
	case "-!", "--in_d":
		return &c.depth
	case "-@", "--fil_d":
		return &c.kernelDepth
	case "-$", "--pad_d":
		return &c.padDepth
	}
	return nil
}

// driverWords returns those of a command, up to whatever ends it in a shell. They may
// be quoted, or a Python list.
func driverWords(command string) []string {
	if end := strings.IndexAny(command, "|&>;"); end >= 0 {
		command = command[:end]
	}
	words := strings.FieldsFunc(command[:min(len(command), maxCommandBytes)], func(r rune) bool { return strings.ContainsRune(" \t\v\f'\"`,[]():=", r) })
	if comment := slices.Index(words, "#"); comment >= 0 {
		return words[:comment]
	}
	return words
}

// isDriverCommand reports whether words start like "convfp16 -n 1".
func isDriverCommand(words []string) bool {
	return len(words) > 1 && strings.HasPrefix(words[0], "conv") && (startsWithDash(words[1]) || words[1] == `\`)
}

// startsWithDash includes the dashes that a word processor makes of a flag's.
func startsWithDash(word string) bool {
	first, _ := utf8.DecodeRuneInString(word)
	return first == '-' || unicode.Is(unicode.Dash, first)
}

// driverCommands yields what stands before each command of a line, and its words
// from "conv" on. A line may also be a command without its program.
func driverCommands(line string) iter.Seq2[string, []string] {
	return func(yield func(before string, words []string) bool) {
		// In a Windows code page, a no-break space is invalid UTF-8.
		line := strings.ReplaceAll(plainSpaces(line), invalid, " ")
		before, rest, more := strings.Cut(line, driverProgram)
		if !more && isBareCommand(line) {
			yield("", driverWords(line))
		}
		for more {
			var command string
			command, rest, more = strings.Cut(rest, driverProgram)
			if words := driverWords(strings.TrimPrefix(command, ".exe")); isDriverCommand(words) && !yield(before, words) {
				return
			}
			before = command
		}
	}
}

// isBareCommand wants the driver's own words, since nothing else marks the line.
func isBareCommand(line string) bool {
	rest, ok := strings.CutPrefix(strings.TrimLeft(line, " \t$\"'"), "conv")
	if !ok {
		return false
	}
	dtype, rest, _ := strings.Cut(rest, " ")
	flag, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	return (dtype == "" || dtypesByName[dtype] != "") && (new(driverCommand).number(flag) != nil || len(flag) == 2 && flag[0] == '-')
}

func hasDriverCommand(line string) bool {
	for range driverCommands(line) {
		return true
	}
	return false
}

// addDriverCommands reports whether the line has any.
func (l *runLog) addDriverCommands(number int, line string) (found bool) {
	for before, words := range driverCommands(line) {
		found = true
		kind := commandRecord
		switch {
		case strings.Contains(before, "[LogCmdFind"):
			kind = searchRecord
		case strings.Contains(before, "[LogCmd"):
			kind = runRecord
		}
		c, logged := driverDefaults, kind != commandRecord
		switch err := c.parse(words); {
		case !logged && l.isEcho(before, words):
		case logged && !c.whole: // defaults would complete it
			l.skip(skipTruncated)
		case err != nil:
			l.skipBad(number, err)
		case c.axes == 3 && (c.depth != 1 || c.kernelDepth != 1 || c.padDepth != 0):
			l.skip(skipVolumetric)
		case l.takes(driverPasses[c.passes&7]...):
			shape, err := c.shape(logged)
			l.addRun(number, shape, err, Settings{DType: c.dtype}, kind)
		}
	}
	return found
}

var commandSeed = maphash.MakeSeed()

// isEcho reports whether the driver is printing a command that came earlier with a
// path or a prompt. It prints each once, and without those.
func (l *runLog) isEcho(before string, words []string) bool {
	key := maphash.String(commandSeed, strings.Join(words, " "))
	switch {
	case strings.HasSuffix(before, "/"), strings.HasSuffix(before, `\`), strings.Contains(before, "$ "):
		if len(l.unechoed) < maxRows {
			l.unechoed[key]++
		}
	case l.unechoed[key] > 0:
		l.unechoed[key]--
		return true
	}
	return false
}

// driverPasses are the passes of each value of -F. 0 is all.
var driverPasses = [8][]string{
	1: {forward}, 2: {backwardData}, 3: {forward, backwardData},
	4: {backwardWeights}, 5: {forward, backwardWeights}, 6: {backwardData, backwardWeights},
}

func (c *driverCommand) parse(args []string) (err error) {
	c.dtype = UsualDType(cmp.Or(strings.TrimPrefix(args[0], "conv"), "f32"))
	for args = args[1:]; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[2:] {
		if len(args) == 1 && c.whole {
			return nil
		} else if len(args) == 1 {
			return fmt.Errorf("%.30s has no value", args[0])
		}
		switch flag, value := args[0], args[1]; flag {
		case "-m", "--mode":
			c.mode = value
		case "-z", "--pad_mode":
			c.padMode = value
		default:
			if to := c.number(flag); to != nil {
				if *to, err = strconv.Atoi(value); err != nil {
					return fmt.Errorf("%s is %.20q, but must be a whole number", flag, value)
				}
			}
			c.whole = flag == "-F" || flag == "-t" || c.whole && c.number(flag) == nil
		}
	}
	// Every flag has a default, so skipping one would change the shape.
	for _, word := range args {
		if c.number(word) != nil || startsWithDash(args[0]) {
			return fmt.Errorf("%.30q is not a flag", args[0])
		}
	}
	return nil
}

func (c *driverCommand) shape(logged bool) (conv.Shape, error) {
	s := c.Shape
	if min(s.N, s.SH, s.SW, s.DH, s.DW) < 1 { // which Normalize would take for a default
		return s, errors.New("the batch, strides and dilations must be at least 1")
	}
	s.Groups = max(s.Groups, 1)
	switch c.mode {
	case "trans":
		if s.Transposed = true; logged { // the logger prints the weights' second size
			s.M *= min(s.Groups, 1<<24)
		}
	case "conv", "group", "dw": // the last two are what old versions call a grouped layer
		if s.OPH, s.OPW = 0, 0; c.mode == "dw" {
			s.Groups = s.C
		}
		if s.DH == 1 && s.DW == 1 || s.KH == 1 && s.KW == 1 {
			s.PH, s.PW = c.padding(s.PH, s.H, s.KH, s.SH), c.padding(s.PW, s.W, s.KW, s.SW)
		}
	default:
		return s, fmt.Errorf("the mode is %.20q, but must be conv or trans", c.mode)
	}
	return s.Normalize()
}

// padding returns that of one axis under the pad mode.
func (c *driverCommand) padding(given, in, kernel, stride int) int {
	switch c.padMode {
	case "valid":
		return 0
	case "same":
		return max(kernel-cmp.Or(in%stride, stride), 0) / 2
	}
	return given
}
