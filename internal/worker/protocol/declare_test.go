package protocol

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func TestDeclarations(t *testing.T) {
	for fields, want := range map[string]string{
		`"params":"mr=2|4, kc=64","rule":["cout % mr == 0"],"workspace":"min(kc, 8)"`: `"rule":["cout%mr==0"],"params":"mr=2|4,kc=64","workspace":"min(kc,8)"`,
		`"params":{"mr":[2,4],"kc":[64]},"workspace":40000000`:                        `"params":"mr=2|4,kc=64","workspace":"40000000"`,
		`"params":null,"rule":null,"workspace":""`:                                    `[{"name":"gemm"}]`,
	} {
		reply, err := ParseReply(Hello, []byte(`{"backends":[{"name":"gemm",`+fields+`}]}`))
		if got, _ := json.Marshal(reply.Backends); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%s gave %s, %v", fields, got, err)
		}
	}
}

func TestBadDeclarationsNameTheBackend(t *testing.T) {
	for fields, want := range map[string]string{
		`"rule":["kh==1","cout % 8 = 0"]`:      `rule "cout % 8 = 0", column 10`,
		`"rule":["cout % mr == 0"]`:            `rule "cout % mr == 0", column 8: "mr" is unknown`,
		`"rule":["cout%8"]`:                    "is a number",
		`"rule":"kh==1"`:                       "[]string",
		`"params":"kc=8","workspace":"4 * nc"`: `workspace "4 * nc", column 5: "nc" is unknown; the names are kc,`,
		`"workspace":[4]`:                      `workspace "[4]", column 1`,
		`"params":"mr=2,4"`:                    `parameter "4"`,
		`"params":{"mr":[]}`:                   "parameter mr needs",
	} {
		_, err := ParseReply(Hello, []byte(`{"backends":[{"name":"fine"},{`+fields+`,"name":"gemm"}]}`))
		if bad, ok := errors.AsType[*DeclarationError](err); !ok || bad.Name != "gemm" || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", fields, err, want)
		}
	}
}

func TestAMistypedOperatorGetsAnExample(t *testing.T) {
	for _, member := range []string{`"fields":{"n":[1,2]}`, `"rule":"n>1"`, `"work":1`} {
		_, err := ParseReply(Hello, []byte(`{`+member+`,"operator":"sort"}`))
		if bad, ok := errors.AsType[*DeclarationError](err); !ok || bad.Name != "sort" || !strings.Contains(err.Error(), `"rule":["M<=N"]`) {
			t.Errorf("%s gives %v", member, err)
		}
	}
}
