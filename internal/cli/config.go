package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// configurable gives cmd a --config flag: a JSON object whose keys are the
// command's flags, and a key for its arguments. The command line wins.
// The command must be complete, since this wraps its Args and RunE.
func configurable(cmd *cobra.Command, argsKey string) *cobra.Command {
	path := cmd.Flags().String("config", "", fmt.Sprintf("read options from the JSON `FILE`, keyed by flag name, and %s from its %q", strings.ToUpper(argsKey), argsKey))
	check, run := cmd.Args, cmd.RunE
	var arguments []string
	// Args runs after the flags are parsed, and before anything reads them.
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		if *path != "" {
			if arguments, err = applyConfig(cmd.Flags(), *path, argsKey); err != nil {
				return fmt.Errorf("--config %s: %w", *path, err)
			}
		}
		if len(args) > 0 {
			arguments = args
		}
		return check(cmd, arguments)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return run(cmd, arguments) }
	return cmd
}

func applyConfig(flags *pflag.FlagSet, path, argsKey string) (arguments []string, err error) {
	options, err := readConfig(path)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		values, err := flagValues(options[key])
		switch {
		case err != nil:
		case key == argsKey:
			arguments = values
		default:
			err = setFlag(flags, strings.ReplaceAll(key, "_", "-"), values)
		}
		if err != nil {
			return nil, fmt.Errorf("%.40q: %w", key, err)
		}
	}
	return arguments, nil
}

func readConfig(path string) (map[string]any, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), syntax)
	}
	var options map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // a seed may not fit in a float64
	if decoder.Decode(&options) != nil {
		return nil, errors.New(`it must hold one object, such as {"threads": 2}`)
	}
	return options, nil
}

// flagValues returns a JSON value, or each in a list, as the command line would give it.
func flagValues(value any) ([]string, error) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	values := make([]string, len(list))
	for i, item := range list {
		switch item.(type) {
		case string, bool, json.Number:
			values[i] = fmt.Sprint(item)
		default:
			return nil, errors.New("the value must be text, a number, true, false or a list of those")
		}
	}
	return values, nil
}

func setFlag(flags *pflag.FlagSet, name string, values []string) error {
	flag := flags.Lookup(name)
	if flag == nil || name == "config" || name == "help" {
		return errors.New("the command has no such option")
	}
	if flag.Changed {
		return nil
	}
	if _, repeats := flag.Value.(pflag.SliceValue); !repeats {
		values = []string{strings.Join(values, ",")}
	}
	for _, value := range values {
		if err := flags.Set(name, value); err != nil {
			return err
		}
	}
	return nil
}
