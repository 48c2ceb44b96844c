// Package auditcsv writes audit rows for spreadsheets, alike from the command line and from the console.
package auditcsv

import (
	"bytes"
	"encoding/csv"
	"io"
	"iter"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/audit"
)

// Header is the line that names the columns.
const Header = "time,sender,unverified,source,database,schema,table,op,user,transaction,stream,position,before,after\r\n"

// Write writes a line for each row. The caller buffers the writer, and checks its flush.
func Write(to io.Writer, rows iter.Seq2[audit.Row, error]) error {
	// The writer's own CRLF mode would also rewrite the line breaks within a cell.
	var line bytes.Buffer
	writer := csv.NewWriter(&line)
	for row, err := range rows {
		if err != nil {
			return err
		}
		before, after := row.Images()
		line.Reset()
		if err := writer.WriteAll([][]string{{
			row.Time.Format(time.RFC3339Nano), textCell(row.Sender), strconv.FormatBool(row.Unverified), textCell(row.Source),
			textCell(row.Database), textCell(row.Schema), textCell(row.Table), string(row.Op), textCell(row.User),
			textCell(row.Transaction),
			textCell(row.Stream), strconv.FormatInt(row.Position, 10), textCell(before), textCell(after),
		}}); err != nil {
			return err
		}
		if _, err := to.Write(append(line.Bytes()[:line.Len()-1], "\r\n"...)); err != nil {
			return err
		}
	}
	return nil
}

// textCell puts an apostrophe before whatever a spreadsheet might take for a formula, a number or a date.
func textCell(text string) string {
	if first, _ := utf8.DecodeRuneInString(text); text != "" && first != '{' && first != '_' && !unicode.IsLetter(first) {
		return "'" + text
	}
	return text
}
