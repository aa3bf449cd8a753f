package model_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
)

func TestFormat1StaysReadableAndStable(t *testing.T) {
	loaded := testutil.Must(model.Load("testdata/format1.json"))
	if built := testutil.Must(model.New(spec())); loaded.Version() != built.Version() {
		t.Errorf("the file has version %s, but the same content now has %s", loaded.Version(), built.Version())
	}
	if !bytes.Equal(testutil.Must(loaded.MarshalJSON()), testutil.Must(os.ReadFile("testdata/format1.json"))) {
		t.Error("saving a loaded model changed its bytes")
	}
}

func TestUnknownFieldsAreKept(t *testing.T) {
	file := testutil.Must(os.ReadFile("testdata/later-fields.json"))
	m := testutil.Must(model.Parse(file))
	if got := m.Select(testutil.Must(conv.Parse("c=16,h=8,w=8,m=16,k=3"))); got != "winograd" || m.Version() != "72309b7e" {
		t.Errorf("model %s picks %s, want 72309b7e and winograd", m.Version(), got)
	}
	if saved := testutil.Must(m.MarshalJSON()); !bytes.Equal(saved, file) {
		t.Errorf("saved as %s", saved)
	}
	if _, err := model.Parse(bytes.Replace(file, []byte("forward"), []byte("backward"), 1)); err == nil {
		t.Error("an edit of an unknown field is accepted")
	}
}

func TestSpellingLeavesAModelAsItIs(t *testing.T) {
	for _, path := range []string{"testdata/format1.json", "testdata/later-fields.json"} {
		file := testutil.Must(os.ReadFile(path))
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(file, &fields); err != nil {
			t.Fatal(err)
		}
		for name, variant := range map[string][]byte{
			"sorted, indented and escaped": testutil.Must(json.MarshalIndent(fields, "\r", "\t")),
			"other numbers and escapes":    []byte(strings.NewReplacer(":0.05", ":5E-02", ":1.2}", ":1.20}", "[100,", "[100.0,", "<", `\u003C`, "/", `\/`).Replace(string(file))),
			"UTF-8 with a mark":            testutil.Must(unicode.UTF8BOM.NewEncoder().Bytes(file)),
			"UTF-16, little-endian":        testutil.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(file)),
			"UTF-16, big-endian":           testutil.Must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().Bytes(file)),
		} {
			if m, err := model.Parse(variant); err != nil {
				t.Errorf("%s, %s: %v", path, name, err)
			} else if saved := testutil.Must(m.MarshalJSON()); !bytes.Equal(saved, file) {
				t.Errorf("%s, %s: saved as %s", path, name, saved)
			}
		}
	}
}

func TestAModelSurvivesInsideAnotherDocument(t *testing.T) {
	var sent, received struct{ Model *model.Model }
	sent.Model = testutil.Must(model.Load("testdata/later-fields.json"))
	if err := json.Unmarshal(testutil.Must(json.MarshalIndent(sent, "", " ")), &received); err != nil {
		t.Fatal(err)
	}
	if got := testutil.Must(received.Model.MarshalJSON()); !bytes.Equal(got, testutil.Must(sent.Model.MarshalJSON())) {
		t.Errorf("received %s", got)
	}
}

func TestANameThatIsNotUTF8CanBeReadBack(t *testing.T) {
	s := spec()
	s.Machine.CPU = "Xeon\xae"
	if _, err := model.Parse(testutil.Must(testutil.Must(model.New(s)).MarshalJSON())); err != nil {
		t.Error(err)
	}
}

func TestParseRefuses(t *testing.T) {
	file := string(testutil.Must(os.ReadFile("testdata/format1.json")))
	for want, text := range map[string]string{
		"damaged":         file[:len(file)/2],
		"claims version":  strings.Replace(file, "4.5", "5.5", 1),
		"its content has": strings.Replace(file, `"shapes":100`, `"shapes":100,"added":1`, 1),
		"after top-level": file + file,
		"1e999":           strings.Replace(file, ":0.05", ":1e999", 1),
		"cycle":           strings.Replace(file, `"else":2`, `"else":0`, 1),
		"upgrade":         `{"convtune_model":2,"nodes":"of another kind"}`,
		"not a convtune":  `{"shape":"1"}`,
	} {
		if _, err := model.Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error = %v, want one with %q", err, want)
		}
	}
}

func TestDamageNeverChangesAModel(t *testing.T) {
	file, rng := testutil.Must(os.ReadFile("testdata/format1.json")), rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		damaged := slices.Clone(file)
		damaged[rng.IntN(len(damaged))] ^= 1 << rng.IntN(8)
		if m, err := model.Parse(damaged); err == nil && !bytes.Equal(testutil.Must(m.MarshalJSON()), file) {
			t.Fatalf("accepted %s", damaged)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(testutil.Must(os.ReadFile("testdata/format1.json")))
	f.Add(testutil.Must(os.ReadFile("testdata/later-fields.json")))
	shape := testutil.Must(conv.Parse("c=16,h=8,w=8,m=16,k=3"))
	wrongVersion := regexp.MustCompile(`claims version (".*"), but its content has (\w+)$`)
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := model.Parse(data)
		// Correct the version, or no mutation would get past the hash.
		if match := wrongVersion.FindStringSubmatch(fmt.Sprint(err)); match != nil {
			m, err = model.Parse(bytes.Replace(data, []byte(match[1]), []byte(strconv.Quote(match[2])), 1))
		}
		if err != nil {
			return
		}
		p := m.Predict(shape)
		if _, err := json.Marshal(p); err != nil || len(p.Ranking) > 0 && p.Ranking[0].Backend != m.Select(shape) {
			t.Errorf("predicts %+v and selects %q (%v)", p, m.Select(shape), err)
		}
		saved := testutil.Must(m.MarshalJSON())
		if again, err := model.Parse(saved); err != nil || !bytes.Equal(testutil.Must(again.MarshalJSON()), saved) {
			t.Errorf("%s does not read back: %v", saved, err)
		}
	})
}
