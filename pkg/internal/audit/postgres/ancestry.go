package postgres

import (
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
)

// noteAncestry records which captured tables each table is a part of, so that a query finds it by their names.
func (s *survey) noteAncestry() {
	for _, t := range s.inOrder {
		if !t.isCaptured() {
			continue
		}
		lineage := []tableName{t.Seen.Name}
		for _, parent := range s.capturedParents(t.Seen) {
			lineage = including(lineage, parent.Seen.Name)
			for _, name := range parent.Lineage {
				lineage = including(lineage, name)
			}
		}
		ancestry, names := audit.Ancestry{Parents: []audit.TableName{}}, []string{}
		for _, name := range lineage[1:] {
			ancestry.Parents, names = append(ancestry.Parents, audit.TableName{Schema: name.Schema, Table: name.Table}), append(names, name.SQL)
		}
		detail := "the table is a part of " + strings.Join(names, ", ")
		if len(names) == 0 {
			lineage, detail = nil, "the table is a part of no captured table"
		}
		if !slices.Equal(lineage, t.Lineage) {
			t.Lineage = lineage
			s.unwritten = append(s.unwritten, note{audit.DDL, t.Seen.Name, struct {
				ddlDetail
				audit.Ancestry
			}{ddlDetail{"parents", detail}, ancestry}})
		}
	}
}
