package changefile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/parleymq/parley/pkg/internal/audit/changefile"
)

func BenchmarkRead(b *testing.B) {
	var text strings.Builder
	for n := range b.N {
		fmt.Fprintf(&text, `{"before":{"id":%d,"total":12.50,"ref":"%08x"},"after":{"id":%[1]d,"total":867.97,"ref":"%08[2]x"},`+
			`"source":{"version":"3.0.0.Final","connector":"postgresql","name":"shop","ts_ms":1798239412493,"snapshot":"false","db":"shop",`+
			`"schema":"public","table":"orders","txId":%[1]d,"lsn":%[2]d,"xmin":null},"op":"u","ts_ms":1798239412493,"transaction":null}`+"\n",
			n%500, 24_000_000+168*n)
	}
	reader := changefile.NewReader(strings.NewReader(text.String()))
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N {
		if _, err := reader.Next(); err != nil {
			b.Fatal(err)
		}
	}
}
