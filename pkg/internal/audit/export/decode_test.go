package export

import (
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/coltypes"
)

func TestTypedValuesAreExportedDecodedAndStayProved(t *testing.T) {
	inBothFormats(t, func(t *testing.T, format Format) {
		const decimal = "org.apache.kafka.connect.data.Decimal"
		types := coltypes.FromSchema([]byte(`{"fields":[{"field":"after","fields":[{"field":"total","name":"` + decimal + `","parameters":{"scale":"2"}}]}]}`))
		s, changes := newSite(t), orders(1, 2)
		changes[0].Op, changes[0].After = audit.DDL, types.Image()
		changes[1].After, changes[1].Key, changes[1].Types = []byte(`{"total": "MDk="}`), []byte(`{"total":"MDk="}`), types.ID
		s.ship("shop", changes[0])
		s.export(Options{Format: format})
		s.ship("shop", changes[1])
		s.export(Options{})
		row := rowsIn(t, s.to)[1]
		Equal(t, []string{row.Before, row.After, row.Key}, []string{"", `{"total":123.45}`, `{"total":123.45}`})
		Equal(t, problemsOf(t, s.to, Expectations{Digests: s.digests()}), "")

		reprice := func(row *audit.FlatRow) {
			row.After, row.Key = strings.Replace(row.After, "123.45", "1234.5", 1), strings.Replace(row.Key, "123.45", "1234.5", 1)
		}
		for name, tamper := range map[string]func(editor){
			"the value": func(e editor) { e.changeRow(reprice) },
			"the value and its scale": func(e editor) {
				e.changeRow(reprice)
				e.Segments[0].Types[types.ID].Columns["total"] = decimal + "(1)"
			},
			"no types": func(e editor) { e.Segments[0].Types = nil },
		} {
			Equal(t, strings.Contains(problemsOf(t, edit(t, s.to, tamper), Expectations{}), "row 2 has been changed"), true, name)
		}
	})
}
