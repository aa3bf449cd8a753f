package formats

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/convtune/convtune/conv"
)

// driverFlags maps MIOpenDriver's numeric flags to columns, or to what else they set.
var driverFlags = map[string]string{
	"-n": "n", "--batchsize": "n", "-c": "c", "--in_channels": "c", "-k": "m", "--out_channels": "m",
	"-H": "h", "--in_h": "h", "-W": "w", "--in_w": "w",
	"-y": "kh", "--fil_h": "kh", "-x": "kw", "--fil_w": "kw",
	"-p": "ph", "--pad_h": "ph", "-q": "pw", "--pad_w": "pw",
	"-u": "sh", "--conv_stride_h": "sh", "--conv_stride_0": "sh",
	"-v": "sw", "--conv_stride_w": "sw", "--conv_stride_1": "sw",
	"-l": "dh", "--dilation_h": "dh", "-j": "dw", "--dilation_w": "dw",
	"-Y": "oph", "--trans_output_pad_h": "oph", "-X": "opw", "--trans_output_pad_w": "opw",
	"-g": "groups", "--group_count": "groups",
	"-F": "passes", "--forw": "passes", "-_": "axes", "--spatial_dim": "axes",
}

var driverDefaults = map[string]int{
	"n": 100, "c": 3, "h": 32, "w": 32, "m": 32, "kh": 3, "kw": 3, "sh": 1, "sw": 1, "dh": 1, "dw": 1, "axes": 2,
}

// driverCommands returns the words after each "MIOpenDriver conv" in a line,
// which may be quoted or a Python list.
func driverCommands(line string) (commands [][]string) {
	_, line, _ = strings.Cut(line, "MIOpenDriver")
	for command := range strings.SplitSeq(line, "MIOpenDriver") {
		if end := strings.IndexAny(command, "|&>;"); end >= 0 {
			command = command[:end]
		}
		command, _, _ = strings.Cut(strings.TrimPrefix(command, ".exe"), " # ")
		words := strings.FieldsFunc(command, func(r rune) bool {
			return unicode.IsSpace(r) || strings.ContainsRune("'\"`,[]():=", r)
		})
		if len(words) > 1 && strings.HasPrefix(words[0], "conv") && (words[1][0] == '-' || words[1] == `\`) {
			commands = append(commands, words[1:])
		}
	}
	return commands
}

// driverCommand is a parsed command line.
type driverCommand struct {
	values        map[string]int
	mode, padMode string
}

func (l *runLog) addDriver(number int, args []string, logged bool) {
	c, err := parseDriver(args)
	const forward = 1
	switch passes := c.values["passes"]; {
	case err != nil:
		l.skipped.addInvalid(number, err)
	case c.values["axes"] == 3:
		l.skipped.add(skipVolumetric)
	case passes != 0 && passes&forward == 0:
		l.skipped.add(skipBackward)
	default:
		shape, err := c.shape()
		if logged && shape.Transposed && shape.Groups > 1 {
			l.ambiguous = cmp.Or(l.ambiguous, number)
		}
		l.addRun(number, shape, err)
	}
}

func parseDriver(args []string) (c driverCommand, err error) {
	c = driverCommand{values: maps.Clone(driverDefaults), mode: "conv"}
	for ; len(args) > 0 && strings.HasPrefix(args[0], "-"); args = args[2:] {
		if len(args) == 1 {
			return c, fmt.Errorf("%.30s has no value", args[0])
		}
		switch flag, value := args[0], args[1]; {
		case flag == "-m" || flag == "--mode":
			c.mode = value
		case flag == "-z" || flag == "--pad_mode":
			c.padMode = value
		case driverFlags[flag] != "":
			if c.values[driverFlags[flag]], err = strconv.Atoi(value); err != nil {
				return c, fmt.Errorf("%s is %.20q, but must be a whole number", flag, value)
			}
		}
	}
	// Every flag has a default, so skipping one would change the shape.
	if slices.ContainsFunc(args, func(word string) bool { return driverFlags[word] != "" }) {
		return c, fmt.Errorf("%.30q is not a flag", args[0])
	}
	return c, nil
}

func (c driverCommand) shape() (conv.Shape, error) {
	v := c.values
	delete(v, "passes")
	delete(v, "axes")
	v["groups"] = max(v["groups"], 1)
	switch c.mode {
	case "trans":
		v["transposed"] = 1
	case "conv", "group", "dw": // the last two are what old versions call a grouped layer
		v["oph"], v["opw"] = 0, 0
		if c.mode == "dw" {
			v["groups"] = v["c"]
		}
		if v["dh"] == 1 && v["dw"] == 1 || v["kh"] == 1 && v["kw"] == 1 {
			c.applyPadMode("h")
			c.applyPadMode("w")
		}
	default:
		return conv.Shape{}, fmt.Errorf("the mode is %.20q, but must be conv or trans", c.mode)
	}
	return conv.FromColumns(v)
}

func (c driverCommand) applyPadMode(axis string) {
	switch v := c.values; {
	case c.padMode == "valid":
		v["p"+axis] = 0
	case c.padMode == "same" && v["s"+axis] > 0:
		v["p"+axis] = max(v["k"+axis]-cmp.Or(v[axis]%v["s"+axis], v["s"+axis]), 0) / 2
	}
}
