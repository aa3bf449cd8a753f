package profile_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

func parseBackend(document string) (b profile.Backend, err error) {
	if err = json.Unmarshal([]byte(document), &b); err == nil {
		err = (*profile.Operator)(nil).Check(b)
	}
	return b, err
}

func TestConfigurations(t *testing.T) {
	for _, params := range []string{`"mr=2|4|8, kc=64|256"`, `{"mr": [2, 4, 8], "kc": [64, 256]}`} {
		b, err := parseBackend(`{"name":"gemm","params":` + params + `,"rule":["groups==1","mr*kc<=1024","cout%mr==0 || mr==8"],"workspace":"4*kc*cin"}`)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for c := range b.Configurations() {
			got = append(got, fmt.Sprint(c.Name, " ", c.Rule, " ", c.Workspace))
			if found, ok := (profile.Profile{Backends: []profile.Backend{b}}).Backend(c.Name); !ok || found.Name != c.Name || !b.Has(c.Name) {
				t.Errorf("%s is not found", c.Name)
			}
		}
		want := []string{
			"gemm:mr=2:kc=64 [groups==1 cout%2==0] 256*cin", "gemm:mr=2:kc=256 [groups==1 cout%2==0] 1024*cin",
			"gemm:mr=4:kc=64 [groups==1 cout%4==0] 256*cin", "gemm:mr=4:kc=256 [groups==1 cout%4==0] 1024*cin",
			"gemm:mr=8:kc=64 [groups==1] 256*cin",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		if c, ok := b.Configuration("gemm:kc=64:mr=4"); !ok || c.Name != "gemm:mr=4:kc=64" {
			t.Errorf("another order gives %q", c.Name)
		}
		for _, name := range []string{"gemm", "gemm:mr=4", "gemm:mr=3:kc=64", "gemm:mr=4:kc=64:x=1", "gemm2:mr=4:kc=64", ":mr=4:kc=64"} {
			if _, ok := b.Configuration(name); ok || b.Has(name) {
				t.Errorf("%s is taken for a configuration", name)
			}
		}
		odd := conv.Shape{C: 3, H: 4, W: 4, M: 3, KH: 1, KW: 1}
		grouped := odd
		if grouped.Groups = 3; !b.Supports(odd) || b.Supports(grouped) {
			t.Error("it should support odd channels, but no groups")
		}
	}
}

func TestBadDeclarations(t *testing.T) {
	for fields, want := range map[string]string{
		`"params":"mr"`:                     "not a name and whole numbers",
		`"params":"mr=2,4"`:                 "not a name and whole numbers",
		`"params":"mr=1.5"`:                 "not a name and whole numbers",
		`"params":"mr=2|2"`:                 "distinct values",
		`"params":{"mr":[]}`:                "distinct values",
		`"params":{"mr":2}`:                 "must be like",
		`"params":["mr=2"]`:                 "must be like",
		`"params":"mr=2,mr=4"`:              "declared twice",
		`"params":"a:b=2"`:                  "must be named",
		`"params":"kh=2"`:                   "the shape's kernel height",
		`"params":"mr=2","rule":["kh==nr"]`: `column 5: "nr" is unknown; the names are mr, n,`,
		`"workspace":"4*"`:                  "column 3",
		`"workspace":"4*kc"`:                `"kc" is unknown`,
	} {
		if _, err := parseBackend(`{"name":"gemm",` + fields + `}`); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", fields, err, want)
		}
	}
}

func TestSelects(t *testing.T) {
	for pattern, want := range map[string]bool{
		"gemm": true, "gemm:kc=64": true, "gemm:kc=64:mr=4": true, "gemm:mr=8": false, "gemm:nc=4": false, "gem": false, "gemm:": false,
	} {
		if profile.Selects(pattern, "gemm:mr=4:kc=64") != want {
			t.Errorf("%s should give %v", pattern, want)
		}
	}
}
