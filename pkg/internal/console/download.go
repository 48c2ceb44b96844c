package console

import (
	"bufio"
	"io"
	"iter"
	"net/http"

	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/auditcsv"
	"github.com/parleymq/parley/pkg/internal/kit/exactjson"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

// download streams all of a search's result. A failure midway breaks the connection, so no part is saved as the whole.
func (c calls) download(r *http.Request) (any, error) {
	var asked search
	if err := api.DecodeQuery(r, &asked, searchFieldsAnd("format")...); err != nil {
		return nil, err
	}
	query, err := asked.query()
	query.LargestRow = largestWhole
	rows := reading.NewReader(c.instance, query).Rows(r.Context())
	switch asked.Format {
	case "csv":
		return stream("text/csv; charset=utf-8", rows, writeCSV), err
	case "jsonl":
		return stream("application/jsonl", rows, writeLines), err
	}
	return nil, refuse.Malformed("format: must be csv or jsonl")
}

// stream is buffered, so that an early failure can still be answered with its reason.
func stream(contentType string, rows iter.Seq2[audit.Row, error], write func(io.Writer, iter.Seq2[audit.Row, error]) error) api.Stream {
	return api.Stream{ContentType: contentType, Write: func(to io.Writer) error {
		buffered := bufio.NewWriterSize(to, 64<<10)
		if err := write(buffered, rows); err != nil {
			return err
		}
		return buffered.Flush()
	}}
}

func writeCSV(to io.Writer, rows iter.Seq2[audit.Row, error]) error {
	// Without the byte order mark, Excel takes the file for another encoding.
	if _, err := io.WriteString(to, "\ufeff"+auditcsv.Header); err != nil {
		return err
	}
	return auditcsv.Write(to, rows)
}

func writeLines(to io.Writer, rows iter.Seq2[audit.Row, error]) error {
	for row, err := range rows {
		if err != nil {
			return err
		}
		line, err := exactjson.Marshal(row)
		if err == nil {
			_, err = to.Write(append(line, '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
