package audit_test

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func noise(seed byte, size int) []byte {
	random := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(random)
	return random
}

func noisyImage(seed byte, size int) []byte {
	return fmt.Appendf(nil, `{"v":"%s"}`, base64.StdEncoding.EncodeToString(noise(seed, size*3/4)))
}

func TestARowHasAllThatWasShipped(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	before, after := `{"n":9007199254740993,"x":1.10}`, `{"n":1e400,"名":"<é>"}`
	ship(t, site.Child.Shipper("shop"), []audit.Change{{
		Position: 1, Database: "db", Schema: "sales", Table: "Order Lines", Op: audit.Update, Time: epoch.UnixMicro() + 5,
		User: "clerk", Transaction: "77", Before: []byte(before), After: []byte(after), Origin: []byte(`{"lsn":3}`),
	}})
	Equal(t, site.Rows(reading.Query{}), []audit.Row{{
		Sender: "child", Unverified: true, Source: "shop", Database: "db", Schema: "sales", Table: "Order Lines", Op: audit.Update,
		Before: []byte(before), After: []byte(after), Time: epoch.Add(5 * time.Microsecond), User: "clerk", Transaction: "77",
		Stream: "stream", Position: 1, Ordinal: 1, Origin: []byte(`{"lsn":3}`),
	}})
}

func TestRepeatsAreDroppedAndGapsAreShownUntilFilled(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipper := site.Child.Shipper("shop")
	ship(t, shipper, numbered(3, 1500))
	ship(t, shipper, numbered(1400, 1600))
	site.Run()
	ship(t, shipper, numbered(2500, 2600))
	ship(t, shipper, numbered(1000, 1100))
	standing := site.Lag()[0]
	Equal(t, standing.Repeats, 202)
	Equal(t, standing.Missing, []audit.Missing{{Stream: "stream", Span: audit.Span{From: 1, To: 2}}, {Stream: "stream", Span: audit.Span{From: 1601, To: 2499}}})
	ship(t, shipper, numbered(1, 2600))
	expectPositions(t, site.Rows(reading.Query{}), 3, 1600, 2500, 2600, 1, 2, 1601, 2499)
	Equal(t, site.Lag()[0].Missing, nil)
}

func TestAnotherChangeAtAKnownPositionIsStored(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipper, other := site.Child.Shipper("shop"), numbered(2, 2)
	other[0].Fingerprint++
	for _, changes := range [][]audit.Change{numbered(1, 3), other, other, numbered(1, 3)} {
		ship(t, shipper, changes)
		site.Run()
	}
	expectPositions(t, site.Rows(reading.Query{}), 1, 3, 2, 2)
}

func TestSendersAndSourcesAreKeptApart(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	for _, shipper := range []*audit.Shipper{site.Child.Shipper("shop"), site.Child.Shipper("bank"), site.Add("other").Shipper("shop")} {
		ship(t, shipper, numbered(1, 2))
	}
	expectPositions(t, site.Rows(reading.Query{}), 1, 2, 1, 2, 1, 2)
	expectPositions(t, site.Rows(reading.Query{Source: "shop"}), 1, 2, 1, 2)
	expectPositions(t, site.Rows(reading.Query{Source: "shop", Sender: "other"}), 1, 2)
}

func TestEveryMessageFitsACommit(t *testing.T) {
	SkipIfShort(t, "it moves many megabytes")
	t.Parallel()
	for name, shape := range map[string]struct {
		count  int
		adjust func(i int, change *audit.Change)
	}{
		"500 tables in turn": {1500, func(i int, c *audit.Change) { c.Table = fmt.Sprint("t", i%500) }},
		"the largest inline": {80, func(i int, c *audit.Change) { c.After = noise(byte(i), audit.InlineBytes) }},
		"tables and bulk":    {250, func(i int, c *audit.Change) { c.Table, c.After = fmt.Sprint("t", i%22), noise(byte(i), 30_000) }},
		"a ledger page each": {700, func(i int, c *audit.Change) { c.Position = int64(i+1) * 5000 }},
		"long names": {3000, func(i int, c *audit.Change) {
			c.Table, c.User = strings.Repeat("\x01", 510)+fmt.Sprint(i/100), strings.Repeat("u", 512)
		}},
		"many of the smallest": {25_000, func(_ int, c *audit.Change) { c.After = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			site, changes := audittest.New(t), numbered(1, shape.count)
			var wanted []int64
			for i := range changes {
				shape.adjust(i, &changes[i])
				wanted = append(wanted, changes[i].Position)
			}
			ship(t, site.Child.Shipper("shop"), changes)
			Equal(t, positionsOf(site.Rows(reading.Query{})), wanted)
		})
	}
}

func TestAHugeChangeArrivesWholeAndOnce(t *testing.T) {
	SkipIfShort(t, "it moves many megabytes")
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 3)
	changes[1].Before, changes[1].After, changes[1].Origin = noisyImage(1, 300_000), noisyImage(2, 10<<20), noisyImage(3, 10)
	for range 2 {
		ship(t, site.Child.Shipper("shop"), changes)
	}
	rows := site.Rows(reading.Query{})
	expectPositions(t, rows, 1, 3)
	Equal(t, [][]byte{rows[1].Before, rows[1].After, rows[1].Origin}, [][]byte{changes[1].Before, changes[1].After, changes[1].Origin})
}

func TestAChangeWithoutItsPiecesIsMissingUntilItComesWhole(t *testing.T) {
	t.Parallel()
	site, image, changes := audittest.New(t), noisyImage(1, 500_000), numbered(1, 1)
	shipper := site.Child.Shipper("shop")
	changes[0].After, changes[0].Large = nil, &audit.Large{After: int64(len(image))}
	ship(t, shipper, changes)
	ship(t, shipper, changes)
	Equal(t, flagsOf(site), "MISSING")
	Check(t, shipper.ShipPieces(AsAdmin(t), stream, changes[0], bytes.NewReader(image)))
	ship(t, shipper, changes)
	rows := site.Rows(reading.Query{})
	Equal(t, []any{len(rows), rows[0].Incomplete, []byte(rows[1].After), flagsOf(site)}, []any{2, true, image, ""})
	expectWhole(t, site)
}

func TestNoPieceChangesAStoredRow(t *testing.T) {
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 1)
	shipper, image := site.Child.Shipper("shop"), noisyImage(1, 300_000)
	changes[0].After = image
	ship(t, shipper, changes)
	site.Run()
	changes[0].Large = &audit.Large{After: 900_000}
	Check(t, shipper.ShipPieces(AsAdmin(t), stream, changes[0], bytes.NewReader(make([]byte, 900_000))))
	Equal(t, []byte(site.Rows(reading.Query{})[0].After), image)
	expectWhole(t, site)
}

func TestAReaderTakesNoMoreThanARowClaimsOrAQueryAllows(t *testing.T) {
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 2)
	shipper := site.Child.Shipper("shop")
	for i := range changes {
		changes[i].After, changes[i].Large = nil, &audit.Large{After: 4 << 20}
		Check(t, shipper.ShipPieces(AsAdmin(t), stream, changes[i], bytes.NewReader(make([]byte, 4<<20))))
	}
	changes[0].Large = &audit.Large{After: 10}
	ship(t, shipper, changes)
	site.Run()
	counted := &readCounter{Tables: site.Master.Client}
	rows := site.Read(reading.NewReader(counted, reading.Query{LargestRow: 1 << 20}))
	Equal(t, []any{rows[0].Incomplete, rows[1].OmittedBytes, counted.items}, []any{true, int64(4 << 20), 3})
}

func TestKeysActorsAndNotesComeBackAsShipped(t *testing.T) {
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 6)
	session := audit.Context{Role: "clerk", Application: "till <3>", Client: "10.0.0.7", Reason: "refund\n\"42\""}
	origins := []string{"", `{"lsn": 3}`, `{"parley":{"actor":"forged"}}`, "{ }", `{"lsn":4}`}
	for i, origin := range origins {
		changes[i].Key, changes[i].Actor, changes[i].Context, changes[i].Origin = []byte(`{"id":9007199254740993}`), "ann", session, []byte(origin)
	}
	changes[2].Actor, changes[4].After, changes[5].Op = "", noisyImage(1, 200_000), audit.DDL
	ship(t, site.Child.Shipper("shop"), changes)
	rows := site.Rows(reading.Query{})
	expectPositions(t, rows, 1, 5)
	for i, row := range rows {
		Equal(t, []any{string(row.Key), row.Actor, row.Context, string(row.Origin)}, []any{string(changes[i].Key), changes[i].Actor, session, origins[i]})
	}
	Equal(t, audittest.Gists(site.Rows(reading.Query{Table: "orders", Ops: []audit.Op{audit.DDL}})), []string{`ddl >{"n":6}`})
}

func compressed(data []byte) []byte {
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return packed.Bytes()
}

func sendRaw(t *testing.T, child *audittest.Instance, body []byte) {
	t.Helper()
	Must(child.Client.Send(AsAdmin(t), parley.SendRequest{
		From: audit.SourceService, To: audit.MasterService, Contract: audit.Contract, Key: "shop", Encryption: new(false),
		Messages: []parley.Message{parley.Bytes("//parley/audit/Batch", body)},
	}))(t)
}

func TestAMalformedMessageIsRecordedAndHoldsUpNothing(t *testing.T) {
	t.Parallel()
	parcelOf := func(changes []audit.Change) []byte {
		return compressed(codec.Encode(map[int]any{1: "child", 2: "shop", 3: stream, 4: changes}))
	}
	wide, noTable := numbered(1, 200), numbered(1, 1)
	for i := range wide {
		wide[i].Table = fmt.Sprint(i)
	}
	noTable[0].Table = ""
	for problem, body := range map[string][]byte{
		"damaged":              noise(1, 1<<20),
		"unpacks to over":      compressed(make([]byte, 3<<20)),
		"cannot name a source": compressed(codec.Encode(map[int]any{})),
		"more than one commit": parcelOf(wide),
		"names no table":       parcelOf(noTable),
	} {
		t.Run(problem, func(t *testing.T) {
			site := audittest.New(t)
			shipper := site.Child.Shipper("shop")
			sendRaw(t, site.Child, body)
			ship(t, shipper, numbered(1, 2))
			expectPositions(t, site.Rows(reading.Query{}), 1, 2)
			Equal(t, site.Lag()[0].Rejected, 1)
			Contains(t, site.Lag()[0].Problem, problem)
			Equal(t, len(List(t, site.Master.Items, parley.Filter{Table: "parley_audit", Key: `{"part":"rejected"}`})), 1)
		})
	}
}

func TestAMessageOfANewerFormatIsLeftInTheQueue(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	site.Child.Shipper("shop")
	sendRaw(t, site.Child, compressed([]byte{2, 0xa0}))
	site.Settle()
	_, err := audit.Handle(AsAdmin(t), site.Master, site.Master.Take("parley_audit"))
	Refused(t, err, parley.ErrUnsupportedFormat, 0, "format version 2")
}

func TestAnImageThatIsNoJSONIsShownAsText(t *testing.T) {
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 1)
	changes[0].After = []byte(`1,"sender":"x"`)
	ship(t, site.Child.Shipper("shop"), changes)
	Equal(t, string(site.Rows(reading.Query{})[0].After), `"1,\"sender\":\"x\""`)
}
