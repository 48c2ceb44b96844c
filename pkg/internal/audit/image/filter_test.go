package image

import (
	"strings"
	"testing"
)

func TestAValueHashesAsItsTermDoes(t *testing.T) {
	values := strings.Fields(`0 00 7 10 1200 1020 007 070 -5 -0 1.0 1.50 1e3 1e10 10x "10" null {"N":"10"} 123456789012345678901234567890123456789000`)
	for _, value := range append(values, "") {
		if HashOf([]byte(value), 2) != TermOf([]byte(value)).Hash(2) {
			t.Errorf("%q has another hash than its term", value)
		}
	}
}
