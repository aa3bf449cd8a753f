package train

import "testing"

func TestAPowerIsReplacedByItsRoot(t *testing.T) {
	for power, want := range map[string]string{"c*c*c": "c", "c*c/(m*m)": "c/m", "c*c*c*c/(m*m)": "c*c/m", "c*c*m": "c*c*m", "1": "1"} {
		if e := convExponents(power, want); e[0].root() != e[1] {
			t.Errorf("the root of %s is %v, want %s", power, e[0].root(), want)
		}
	}
}
