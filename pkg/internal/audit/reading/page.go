package reading

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"iter"
	"slices"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
)

const (
	defaultPageRows = 100
	// MostPageRows is the largest limit of a page.
	MostPageRows = 1000
	// pageBytes ends a page. With the row that crosses it, an answer stays within what Lambda can return.
	pageBytes = 1 << 20
	// pageWork ends a page however few rows have matched.
	pageWork = 200_000
	// leastWidth is the fewest ordinals that a backward step covers.
	leastWidth = 4000
	mostWidth  = 1 << 53
)

// Page is a part of a query's answer. It can be short or empty and still have a next one.
type Page struct {
	Items    []audit.Row `json:"items"`
	NextPage string      `json:"next_page,omitempty"`
	// Warnings are on the first page, and on the last of an answer that has no row.
	Warnings []string `json:"warnings"`
}

// bookmark is what remains to be read. The first page fixes each source's end, so later changes move no row between pages.
type bookmark struct {
	Query string  `cbor:"1,keyasint"`
	Found bool    `cbor:"2,keyasint,omitempty"`
	Rests []*rest `cbor:"3,keyasint"`
}

// rest is the unread ordinals of one source.
type rest struct {
	_           struct{} `cbor:",toarray"`
	Source      string
	After, Last int64
	// Time is about that of the newest unread row, and Width the ordinals of the next backward step.
	Time, Width int64
}

// ReadPage reads up to limit rows, with bounded work. page is empty, or the NextPage of the same query.
// Rows of over a mebibyte come without their images, unless the query's LargestRow says otherwise.
func ReadPage(ctx context.Context, tables items.Tables, query Query, page string, limit int) (answer Page, err error) {
	if limit < 0 || limit > MostPageRows {
		return Page{}, refuse.Malformed("limit: must be from 1 to %d", MostPageRows)
	}
	// The times are left out, since a caller may count them back from now.
	filters := sha256.Sum256(items.Encode([]any{
		query.Sender, query.Source, query.Table, query.Ops, query.Where, query.Changed, query.User, query.Transaction, query.NewestFirst,
	}))
	mark := bookmark{Query: hex.EncodeToString(filters[:4])}
	answer.Warnings = []string{}
	if page == "" {
		warnings, err := Warnings(ctx, tables, query)
		if answer.Warnings = append(answer.Warnings, warnings...); err != nil {
			return Page{}, err
		}
	} else if err := mark.read(page); err != nil {
		return Page{}, err
	}
	query.LargestRow = cmp.Or(query.LargestRow, pageBytes)
	if answer.Items, mark.Rests, err = NewReader(tables, query).readPage(ctx, mark.Rests, cmp.Or(limit, defaultPageRows)); err != nil {
		return Page{}, err
	}
	if mark.Found = mark.Found || len(answer.Items) > 0; len(mark.Rests) > 0 {
		answer.NextPage = base64.RawURLEncoding.EncodeToString(items.Pack(mark))
	} else if !mark.Found {
		var reasons []string
		reasons, err = WhyEmpty(ctx, tables, query)
		answer.Warnings = append(answer.Warnings, reasons...)
	}
	return answer, err
}

func (b *bookmark) read(page string) error {
	var given bookmark
	packed, err := base64.RawURLEncoding.DecodeString(page)
	if err != nil || items.Unpack("a page", packed, &given) != nil || given.Query != b.Query || len(given.Rests) == 0 ||
		slices.ContainsFunc(given.Rests, func(r *rest) bool { return r == nil || r.After < 0 || r.Width < leastWidth || r.Width > mostWidth }) {
		return refuse.Malformed("page: is not one that this search returned; give the same filters with each page")
	}
	*b = given
	return nil
}

// pager reads one page.
type pager struct {
	reader *Reader
	walks  []*walk
	limit  int
	work   int
}

// walk is a rest with the matching rows that have been read from it and not yet given.
type walk struct {
	*rest
	source audit.StoredSource
	chosen *filter
	ready  []audit.Row
}

// readPage starts at the beginning if there are no rests, and returns none at the end.
func (r *Reader) readPage(ctx context.Context, rests []*rest, limit int) ([]audit.Row, []*rest, error) {
	p := &pager{reader: r, limit: limit}
	if err := p.open(ctx, rests); err != nil {
		return nil, nil, err
	}
	rows, size := []audit.Row{}, 0
	for w := p.next(); w != nil && len(rows) < limit && size < pageBytes; w = p.next() {
		if len(w.ready) > 0 {
			size += sizeOf(&w.ready[0])
			rows = append(rows, w.take(r.query.NewestFirst))
		} else if p.work >= pageWork {
			break
		} else if err := p.step(ctx, w); err != nil {
			return nil, nil, err
		}
	}
	rests = nil
	for _, w := range p.walks {
		if len(w.ready) > 0 && r.query.NewestFirst {
			w.Last = w.ready[0].Ordinal
		} else if len(w.ready) > 0 {
			w.After = w.ready[0].Ordinal - 1
		}
		rests = append(rests, w.rest)
	}
	return rows, rests, nil
}

func (p *pager) open(ctx context.Context, rests []*rest) error {
	sources, err := audit.Sources(ctx, p.reader.tables, p.reader.query.Sender, p.reader.query.Source)
	for _, source := range sources {
		const idBytes = 16
		left := &rest{Source: source.ID[:min(idBytes, len(source.ID))], Last: source.Changes, Time: source.Newest, Width: leastWidth}
		if rests != nil {
			at := slices.IndexFunc(rests, func(r *rest) bool { return r.Source == left.Source })
			if at < 0 {
				continue
			}
			left = rests[at]
		}
		p.walks = append(p.walks, &walk{rest: left, source: source})
	}
	return err
}

// next drops the walks that have ended, and returns the one whose turn it is.
func (p *pager) next() *walk {
	p.walks = slices.DeleteFunc(p.walks, func(w *walk) bool { return len(w.ready) == 0 && w.After >= w.Last })
	switch {
	case len(p.walks) == 0:
		return nil
	case p.reader.query.NewestFirst:
		return slices.MaxFunc(p.walks, func(a, b *walk) int { return cmp.Compare(a.Time, b.Time) })
	}
	return p.walks[0]
}

func (w *walk) take(backward bool) audit.Row {
	row := w.ready[0]
	if w.ready = w.ready[1:]; backward && len(w.ready) > 0 {
		w.Time = w.ready[0].Time.UnixMicro()
	}
	return row
}

func (p *pager) step(ctx context.Context, w *walk) (err error) {
	if w.chosen == nil {
		if w.chosen, err = p.reader.filterOf(ctx, w.source); err != nil {
			return err
		}
		w.After, w.Last, p.work = max(w.After, w.chosen.after), min(w.Last, w.chosen.last), p.work+w.chosen.Work
	}
	w.chosen.Work = 0
	if p.reader.query.NewestFirst {
		err = w.backward(ctx, p.limit)
	} else {
		err = w.forward(ctx, p.limit, pageWork-p.work)
	}
	p.work += w.chosen.Work
	return err
}

func (w *walk) forward(ctx context.Context, limit, work int) error {
	size := 0
	w.chosen.Budget = max(1, work)
	for stored, err := range w.chosen.Rows(ctx, w.After, w.Last) {
		if err != nil {
			return err
		}
		row, picked, err := w.chosen.pick(ctx, stored)
		if picked {
			w.ready, size = append(w.ready, row), size+sizeOf(&row)
		}
		if w.After = stored.Ordinal; err != nil || len(w.ready) >= limit || size >= pageBytes || w.chosen.Work >= work {
			return err
		}
	}
	w.After = cmp.Or(w.chosen.PausedAt, w.Last)
	return nil
}

// backward reads the last Width ordinals forwards, since the store lists in no other direction, and keeps the newest matches.
// The width grows while steps are cheap, and a step that proves too wide is given up.
func (w *walk) backward(ctx context.Context, limit int) error {
	after, size := max(w.After, w.Last-w.Width), 0
	oldest := w.Time
	for stored, err := range w.chosen.Rows(ctx, after, w.Last) {
		if err != nil {
			return err
		}
		if w.chosen.Work > pageWork/2 && w.Width > leastWidth {
			w.ready, w.Width = nil, max(leastWidth, w.Width/8)
			return nil
		}
		row, picked, err := w.chosen.pick(ctx, stored)
		if oldest = min(oldest, stored.Time); err != nil {
			return err
		}
		if picked {
			w.ready, size = append(w.ready, row), size+sizeOf(&row)
		}
		for len(w.ready) > limit || size > pageBytes && len(w.ready) > 1 {
			after, size = w.ready[0].Ordinal, size-sizeOf(&w.ready[0])
			w.ready[0], w.ready = audit.Row{}, w.ready[1:]
		}
	}
	if len(w.ready) >= limit || size > pageBytes/2 {
		w.Width = max(leastWidth, w.Width/2)
	} else if w.chosen.Work < pageWork/8 {
		w.Width = min(mostWidth, 2*w.Width)
	}
	slices.Reverse(w.ready)
	if w.Last, w.Time = after, oldest; len(w.ready) > 0 {
		w.Time = w.ready[0].Time.UnixMicro()
	}
	return nil
}

// sizeOf is about that of the row as JSON.
func sizeOf(r *audit.Row) int {
	const fields = 300
	return fields + len(r.Before) + len(r.After) + len(r.Origin) + len(r.Key) + len(r.Actor) + len(r.User) + len(r.Transaction) +
		len(r.Database) + len(r.Schema) + len(r.Table) + len(r.Stream) +
		len(r.Context.Role) + len(r.Context.Application) + len(r.Context.Client) + len(r.Context.Reason)
}

func (r *Reader) newestFirst(ctx context.Context) iter.Seq2[audit.Row, error] {
	return func(yield func(audit.Row, error) bool) {
		var rests []*rest
		for first := true; first || len(rests) > 0; first = false {
			rows, left, err := r.readPage(ctx, rests, leastWidth)
			if rests = left; err != nil {
				yield(audit.Row{}, err)
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
		}
	}
}
