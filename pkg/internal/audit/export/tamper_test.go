package export

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/proof"
	"github.com/parleymq/parley/pkg/internal/ports/folder/localfolder"
)

// editor changes the last part of an export, and keeps the manifest's hashes and counts up to date.
type editor struct {
	*part
	t  *testing.T
	in localfolder.Folder
}

func edit(t *testing.T, original localfolder.Folder, change func(editor)) localfolder.Folder {
	in := copyOf(t, original)
	e := editor{Must(readPart(t.Context(), in, Must(lastPart(t.Context(), in))(t)))(t), t, in}
	change(e)
	if e.number > 0 {
		e.write(partPath(e.number), Must(json.Marshal(e.part))(t))
	}
	return in
}

func (e editor) write(name string, data []byte) {
	Check(e.t, e.in.Delete(e.t.Context(), name))
	Check(e.t, e.in.Create(e.t.Context(), name, data))
}

// file is the first of the part, with the rows of even ordinals.
func (e editor) file() *file { return &e.Segments[0].Batches[0][0] }

func (e editor) data() []byte { return Must(e.in.Read(e.t.Context(), e.file().Path))(e.t) }

func (e editor) rows() []audit.FlatRow { return Must(e.Format.decode(e.data()))(e.t) }

func (e editor) setData(data []byte) {
	e.write(e.file().Path, data)
	e.file().SHA256 = sha256.Sum256(data)
}

func (e editor) setRows(rows []audit.FlatRow) {
	e.setData(Must(e.Format.encode(rows))(e.t))
	e.file().Rows = len(rows)
}

func (e editor) changeRow(change func(*audit.FlatRow)) {
	rows := e.rows()
	change(&rows[0])
	e.setRows(rows)
}

func (e editor) removeFiles() {
	for _, f := range e.files() {
		Check(e.t, e.in.Delete(e.t.Context(), f.Path))
	}
	e.Segments[0].Batches = nil
}

// twoRuns exports rows 1 to 2, and then 3 to 8.
func twoRuns(t *testing.T, format Format) site {
	s := newSite(t)
	s.ship("shop", orders(1, 2)...)
	s.export(Options{Format: format})
	s.ship("shop", orders(3, 8)...)
	s.export(Options{})
	return s
}

var tamperings = map[string]struct {
	change func(editor)
	found  string
}{
	"a removed row":  {func(e editor) { e.setRows(e.rows()[1:]) }, "lack 1 row"},
	"a repeated row": {func(e editor) { e.setRows(append(e.rows(), e.rows()[0])) }, "1 row added or repeated"},
	"a row added at the end": {func(e editor) {
		rows := append(e.rows(), e.rows()[0])
		rows[len(rows)-1].Ordinal = 9
		e.setRows(rows)
	}, "no place in the proof"},
	"a changed row with a new root": {func(e editor) {
		e.changeRow(func(row *audit.FlatRow) { row.User = "boss" })
		var root proof.Root
		for _, row := range rowsIn(e.t, e.in)[2:] {
			root.Add(row.Ordinal, Must(row.Hash())(e.t))
		}
		e.Segments[0].Steps[0].Root = root.Sum()
	}, "not those that were signed"},
	"a changed image with the true one in the proof": {func(e editor) {
		e.changeRow(func(row *audit.FlatRow) {
			image := base64.StdEncoding.EncodeToString([]byte(row.After))
			row.Proof = strings.TrimSuffix(row.Proof, "}") + fmt.Sprintf(`,"stored":{"4":%q}}`, image)
			row.After = `{"id":0}`
		})
	}, "disagree with its proof"},
	"a row passed off as incomplete": {func(e editor) {
		e.changeRow(func(row *audit.FlatRow) {
			row.Proof = strings.TrimSuffix(row.Proof, "}") + fmt.Sprintf(`,"large":{"Before":-1,"After":-1,"Origin":-1},"stored":{"4":%q}}`,
				base64.StdEncoding.EncodeToString([]byte(row.After)))
			row.After, row.Incomplete = "", true
		})
	}, "disagree with its proof"},
	"a removed file":  {func(e editor) { Check(e.t, e.in.Delete(e.t.Context(), e.file().Path)) }, "is missing"},
	"a cut file":      {func(e editor) { e.setData(e.data()[:len(e.data())-9]) }, "has been changed"},
	"a copied file":   {func(e editor) { e.write(e.file().Path+".bak", e.data()) }, ".bak is not in the manifest"},
	"a file outside":  {func(e editor) { e.write("_staging/more."+string(e.Format), e.data()) }, "is not in the manifest"},
	"unlisted files":  {func(e editor) { e.removeFiles() }, "lack 6 rows"},
	"an unlisted run": {func(e editor) { e.removeFiles(); e.Segments = nil }, "the export ends at row 2"},
	"rows passed off as expired": {func(e editor) {
		e.removeFiles()
		e.Segments[0].Steps[0].Absent = Expired
	}, "rows 3 to 8"},
	"a file listed twice": {func(e editor) {
		e.write(e.file().Path+".bak", e.data())
		e.Segments[0].Batches = append(e.Segments[0].Batches, []file{*e.file()})
	}, "belongs in"},
	"a file under another day": {func(e editor) {
		moved := strings.Replace(e.file().Path, "day=2030", "day=2029", 1)
		Check(e.t, e.in.Move(e.t.Context(), e.file().Path, moved))
		e.file().Path = moved
	}, "belongs in"},
	"a part in another format": {func(e editor) {
		e.Format = map[Format]Format{Parquet: JSONLines, JSONLines: Parquet}[e.Format]
	}, "would miss"},
	"a removed part": {func(e editor) { Check(e.t, e.in.Delete(e.t.Context(), partPath(1))) }, "nothing from part 1"},
	"a removed last part": {func(e editor) {
		Check(e.t, e.in.Delete(e.t.Context(), partPath(2)))
		e.number = 0
	}, "not in the manifest"},
	"a changed digest": {func(e editor) { e.Digest.Heads[0].Count-- }, "changed since it was signed"},
	"a changed time":   {func(e editor) { e.Segments[0].Steps[0].Received-- }, "not those that were signed"},
	"an earlier signature": {func(e editor) {
		e.Digest = Must(readPart(e.t.Context(), e.in, 1))(e.t).Digest
	}, "rows 3 to 8 are not signed"},
}

func TestTamperingIsCaughtThoughTheManifestMatches(t *testing.T) {
	inBothFormats(t, func(t *testing.T, format Format) {
		s := twoRuns(t, format)
		Equal(t, problemsOf(t, edit(t, s.to, func(e editor) { e.setRows(e.rows()) }), Expectations{}), "")
		for name, tampering := range tamperings {
			t.Run(name, func(t *testing.T) {
				Contains(t, problemsOf(t, edit(t, s.to, tampering.change), Expectations{}), tampering.found)
			})
		}
	})
}

func TestEveryColumnOfEveryKindOfRowIsProved(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ship("shop", awkward(210_000)...)
	s.export(Options{})
	rows, p := rowsIn(t, s.to), Must(readPart(t.Context(), s.to, 1))(t)
	caught := func(rows []audit.FlatRow) bool {
		source := p.Segments[0].Source
		c := &chain{Verdict: Verdict{Source: source, Head: source.start().Head}, steps: p.Segments[0].Steps}
		for _, row := range rows {
			c.add(row, nil)
		}
		for len(c.steps) > 0 {
			c.endStep()
		}
		return len(c.Problems) > 0
	}
	Equal(t, caught(rows), false)
	for i := range rows {
		for column := range reflect.TypeFor[audit.FlatRow]().NumField() {
			changed := slices.Clone(rows)
			switch value := reflect.ValueOf(&changed[i]).Elem().Field(column); value.Kind() {
			case reflect.String:
				value.SetString(value.String() + " ")
			case reflect.Bool:
				value.SetBool(!value.Bool())
			default:
				value.SetInt(value.Int() + 1)
			}
			Equal(t, caught(changed), true, "row", i, "column", column)
		}
	}
}

func TestOnlyTheAuditorsDigestShowsAnExportCutShortOrSignedAnew(t *testing.T) {
	t.Parallel()
	s, impostor := twoRuns(t, JSONLines), twoRuns(t, JSONLines)
	short := edit(t, s.to, func(e editor) {
		e.removeFiles()
		Check(t, e.in.Delete(t.Context(), partPath(2)))
		e.number = 0
	})
	Equal(t, problemsOf(t, short, Expectations{}), "")
	Contains(t, problemsOf(t, short, Expectations{Digests: s.digests()}), "the export ends at row 2")

	// The impostor has the same rows so far, and adds one.
	impostor.ship("shop", orders(9, 9)...)
	impostor.export(Options{})
	Equal(t, problemsOf(t, impostor.to, Expectations{}), "")
	Contains(t, problemsOf(t, impostor.to, Expectations{Digests: s.digests()}), "rows 9 to 9 are not signed")
	genuine := s.digests()
	impostor.to = s.to
	impostor.export(Options{})
	Contains(t, problemsOf(t, s.to, Expectations{}), "rows 9 to 9 are not signed")
	Equal(t, problemsOf(t, s.to, Expectations{Digests: append(genuine, impostor.digests()...)}), "")
}

func TestAFileThatOtherReadersWouldReadDifferentlyIsCaught(t *testing.T) {
	t.Parallel()
	lines, columns := twoRuns(t, JSONLines), twoRuns(t, Parquet)
	twice := edit(t, lines.to, func(e editor) {
		e.setData(bytes.Replace(e.data(), []byte(`"user":`), []byte(`"user":"boss","USER":`), 1))
	})
	Contains(t, problemsOf(t, twice, Expectations{}), "not as an export writes")
	statistics := edit(t, columns.to, func(e editor) {
		data := e.data()
		copy(data[bytes.LastIndex(data, []byte("clerk")):], "admin")
		e.setData(data)
	})
	Contains(t, problemsOf(t, statistics, Expectations{}), "not as an export writes")
	recompressed := edit(t, columns.to, func(e editor) {
		data := Must(encodeParquet(e.rows(), parquet.Compression(&parquet.Gzip)))(t)
		Equal(t, bytes.Equal(data, e.data()), false)
		e.setData(data)
	})
	pageStatistics := edit(t, columns.to, func(e editor) { e.setData(Must(encodeParquet(e.rows(), parquet.DataPageStatistics(true)))(t)) })
	Contains(t, problemsOf(t, pageStatistics, Expectations{}), "not as an export writes")
	Equal(t, problemsOf(t, recompressed, Expectations{}), "")

	Check(t, os.Symlink(string(twice), filepath.Join(string(lines.to), changesDirectory, "source_key=more")))
	Contains(t, fmt.Sprint(ErrorOf(Verify(t.Context(), lines.to, Expectations{}))), "neither a plain file nor a directory")
}

func TestAFlippedBitNeverGivesOtherRowsThatPass(t *testing.T) {
	inBothFormats(t, func(t *testing.T, format Format) {
		s, random := twoRuns(t, format), rand.New(rand.NewPCG(1, 2))
		want := rowsIn(t, s.to)
		edit(t, s.to, func(e editor) {
			whole := e.data()
			for range 60 {
				data, bit := slices.Clone(whole), random.IntN(8*len(whole))
				data[bit/8] ^= 1 << (bit % 8)
				e.setData(data)
				e.write(partPath(e.number), Must(json.Marshal(e.part))(t))
				if problemsOf(t, e.in, Expectations{}) == "" {
					Equal(t, rowsIn(t, e.in), want, "bit", bit)
				}
			}
		})
	})
}
