package formats

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// Settings are what a file, or a command, says that shapes and times are for.
// Each is empty where it says nothing.
type Settings struct{ DType, Threads, Layout, Pass, Device, IncludeSetup string }

var (
	settingNames    = [...]string{"dtype", "threads", "layout", "pass", "device", "include-setup"}
	defaultSettings = Settings{profile.Float32, "1", conv.NCHW.String(), forward, workload.CPU, "false"}
)

func (s *Settings) fields() [len(settingNames)]*string {
	return [...]*string{&s.DType, &s.Threads, &s.Layout, &s.Pass, &s.Device, &s.IncludeSetup}
}

// Or fills in what s leaves open.
func (s Settings) Or(other Settings) Settings {
	return Settings{
		cmp.Or(s.DType, other.DType), cmp.Or(s.Threads, other.Threads), cmp.Or(s.Layout, other.Layout),
		cmp.Or(s.Pass, other.Pass), cmp.Or(s.Device, other.Device), cmp.Or(s.IncludeSetup, other.IncludeSetup),
	}
}

// Conflict returns the first setting of s that other contradicts, such as
// "dtype float16", or "" if there is none.
func (s Settings) Conflict(other Settings) string {
	theirs := other.fields()
	for i, field := range s.fields() {
		if *field != "" && *theirs[i] != "" && *field != *theirs[i] {
			return settingNames[i] + " " + *field
		}
	}
	return ""
}

// SettingsOf returns all that a profile's settings say.
func SettingsOf(s profile.Settings) Settings {
	w := workload.Of(s)
	return Settings{w.DType, strconv.Itoa(s.Threads), s.Layout.String(), w.Pass, w.Device, strconv.FormatBool(s.IncludeSetup)}
}

// Profile returns the settings of a profile for s.
func (s Settings) Profile() (p profile.Settings) {
	s = s.Or(defaultSettings)
	p = workload.Workload{Pass: s.Pass, DType: s.DType, Device: s.Device}.In(p)
	p.IncludeSetup = s.IncludeSetup == "true"
	p.Threads, _ = strconv.Atoi(s.Threads) // both were parsed once already
	_ = p.Layout.UnmarshalText([]byte(s.Layout))
	return p
}

// settingParsers return a setting's usual spelling, in the order of settingNames.
var settingParsers = [...]func(string) (string, error){ParseDType, parseThreads, parseLayout, parsePass, parseDevice, parseTruth}

// mention finds, in the words of free text, what may be a value of a setting.
type mention struct {
	setting int // in settingNames
	pattern *regexp.Regexp
}

var (
	mentionDType   = mention{0, regexp.MustCompile(`\b([a-z]+\d+|half)\b|\b(double) precision`)}
	mentionThreads = mention{1, regexp.MustCompile(`threads (\d+)\b|\b(\d+) threads`)}
	mentionLayout  = mention{2, regexp.MustCompile(`\b(n[chw]{3}|channels (?:first|last))\b`)}
	mentionPass    = mention{3, regexp.MustCompile(`\b((?:backward|bwd) (?:data|weights?|filter)|\w{3,})\b`)}
)

// dtypes lists each data type's other names, as they are without punctuation.
var dtypes = map[string]string{
	"float64": "fp64 f64 double", profile.Float32: "fp32 f32 float single", "tf32": "tfloat32",
	"float16": "fp16 f16 half", "bfloat16": "bf16 bfp16",
	"float8": "fp8 f8 bf8 bfp8 e4m3 e5m2 f8e4m3 f8e5m2 float8e4m3fn float8e5m2",
	"int64":  "i64 s64", "int32": "i32 s32", "int16": "i16 s16", "int8": "i8 s8 qint8", "uint8": "u8 quint8", "int4": "i4 s4",
}

var dtypesByName = byAlias(dtypes)

// byAlias maps each key of a table of other names, and each of those, to the key.
func byAlias(aliases map[string]string) map[string]string {
	keys := map[string]string{}
	for key, others := range aliases {
		for _, name := range append(strings.Fields(others), normalizeTitle(key)) {
			keys[name] = key
		}
	}
	return keys
}

// ParseDType returns a data type's usual name, such as float16 for FP16 or torch.half.
func ParseDType(name string) (string, error) {
	if dtype, ok := dtypesByName[name]; ok {
		return dtype, nil
	}
	if dtype, ok := dtypesByName[normalizeTitle(name[strings.LastIndex(name, ".")+1:])]; ok {
		return dtype, nil
	}
	return "", fmt.Errorf("must be one of %s", strings.Join(slices.Sorted(maps.Keys(dtypes)), ", "))
}

// UsualDType is [ParseDType] for what a program wrote, which may know other types.
func UsualDType(name string) string {
	dtype, err := ParseDType(name)
	if err != nil {
		return fmt.Sprintf("%.32s", strings.ToLower(name))
	}
	return dtype
}

func parseThreads(text string) (string, error) {
	n, err := new(notation).integer(text)
	if err != nil || n < 1 || n > 1<<16 {
		return "", fmt.Errorf("must be a whole number from 1 to %d", 1<<16)
	}
	return strconv.Itoa(n), nil
}

var layoutsByName = byAlias(map[string]string{
	conv.NCHW.String(): "abcd channelsfirst contiguous contiguousformat torchcontiguousformat",
	conv.NHWC.String(): "acdb channelslast torchchannelslast",
})

func parseLayout(text string) (string, error) {
	if layout, ok := layoutsByName[normalizeTitle(text)]; ok {
		return layout, nil
	}
	return "", fmt.Errorf("must be %v or %v", conv.NCHW, conv.NHWC)
}

// The passes. A record that says only "backward" is for neither of the two alone.
const forward, backwardData, backwardWeights, backward = workload.Forward, workload.BackwardData, workload.BackwardWeights, "backward"

var passesByName = byAlias(map[string]string{
	forward:         "f fw fwd fprop fwdb fwdd fwdi forwardtraining forwardinference inference",
	backwardData:    "b bwdd bwddata dgrad igrad bprop backwardinput",
	backwardWeights: "w bwdw bwdwb bwdweight bwdweights wgrad wrw backwardweight backwardfilter bwdfilter",
	backward:        "bw bwd",
})

func parsePass(text string) (string, error) {
	if pass, ok := passesByName[normalizeTitle(text)]; ok {
		return pass, nil
	}
	return "", fmt.Errorf("must be %s, %s or %s", forward, backwardData, backwardWeights)
}

// usualDevices show that a column holds kinds of device, as one of that title may as well name a phone.
var usualDevices = []string{workload.CPU, "cuda", "gpu", "rocm", "hip", "mps", "xpu", "npu", "tpu"}

func parseDevice(text string) (string, error) {
	if workload.CheckDevice(workload.Kind(strings.ToLower(text))) != nil {
		return "", errors.New("must be a kind of device, such as cpu or cuda")
	}
	return workload.Kind(strings.ToLower(text)), nil
}

func parseTruth(text string) (string, error) {
	v, known := truthValues[strings.ToLower(text)]
	if n, err := new(notation).integer(strings.Replace(text, ",", ".", 1)); err == nil {
		v, known = n, n == 0 || n == 1
	}
	if !known {
		return "", errors.New("must be true or false")
	}
	return strconv.FormatBool(v == 1), nil
}
