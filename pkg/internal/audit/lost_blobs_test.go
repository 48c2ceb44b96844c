package audit_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

// spillingChanges make three chunks of 15 rows that are blobs. The 40th row is in pieces.
func spillingChanges() []audit.Change {
	changes := numbered(1, 45)
	for i := 0; i < len(changes); i += 15 {
		changes[i].After = noisyImage(byte(i), 20_000)
	}
	changes[39].After = noisyImage(1, 250_000)
	return changes
}

// blobsOf names the blobs of the master's items whose part starts with the prefix, in the order of their ids.
func blobsOf(t *testing.T, site *audittest.Site, prefix string) (names []string) {
	for info, err := range site.Master.Config.Blobs.List(t.Context(), "") {
		if Check(t, err); strings.Contains(info.Key, hex.EncodeToString([]byte(prefix))) {
			names = append(names, info.Key)
		}
	}
	return names
}

// loseBlob returns the function that brings the blob back.
func loseBlob(t *testing.T, site *audittest.Site, name string) (restore func()) {
	blobs := site.Master.Config.Blobs
	whole := Must(blobs.Get(t.Context(), name))(t)
	Check(t, blobs.Delete(t.Context(), name))
	return func() { Check(t, blobs.Put(t.Context(), name, whole)) }
}

func TestALostBlobIsNamedWithItsRowsAndFailsAQuery(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site := audittest.NewOn(t, home)
		shipInTurns(t, site, spillingChanges())
		name := blobsOf(t, site, "changes#")[1]
		restore := loseBlob(t, site, name)
		verdicts := Must(audit.Verify(t.Context(), site.Master.Client, nil))(t)
		problems := verdicts[0].Problems
		Equal(t, len(problems), 2, problems)
		Equal(t, problems[0].Kind, audit.ChainBroken)
		Contains(t, problems[0].Message, name)
		Equal(t, []any{problems[1].Kind, problems[1].Span}, []any{audit.RowRemoved, audit.Span{From: 16, To: 30}})
		Equal(t, verdicts[0].Rows, int64(30))
		Check(t, audit.RecordVerdicts(t.Context(), site.Master.Client, verdicts))
		Equal(t, flagsOf(site), "DAMAGED")
		var last error
		for _, err := range reading.NewReader(site.Master.Client, reading.Query{}).Rows(t.Context()) {
			last = err
		}
		Equal(t, errors.Is(last, parley.ErrDamaged), true, last)
		// Repeats refill nothing meanwhile, or the rows would be there twice.
		shipInTurns(t, site, spillingChanges())
		restore()
		expectWhole(t, site)

		loseBlob(t, site, blobsOf(t, site, "pieces#")[0])
		expectProblem(t, problemsOf(t, site), audit.RowChanged, 40)
	})
}

func TestShippingAgainRefillsTheRowsOfALostBlob(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site, changes := audittest.NewOn(t, home), spillingChanges()
		shipInTurns(t, site, changes)
		digests := digestOf(t, site)
		loseBlob(t, site, blobsOf(t, site, "changes#")[1])
		loseBlob(t, site, blobsOf(t, site, "pieces#")[0])
		var deleted int
		for _, problem := range problemsOf(t, site) {
			if key := regexp.MustCompile(`\{.*?\}`).FindString(problem.Message); key != "" {
				Must(site.Master.Do("", parley.Op{Delete: &parley.KeyOp{Table: "parley_audit", Key: json.RawMessage(key)}}))(t)
				deleted++
			}
		}
		Equal(t, deleted, 2)
		shipInTurns(t, site, changes)
		expectPositions(t, site.Rows(reading.Query{}), 1, 45)
		expectWhole(t, site, digests...)
	})
}

func TestVerificationGoesOnBehindALostIndex(t *testing.T) {
	t.Parallel()
	site, changes := audittest.New(t), numbered(1, 4000)
	for i := range changes {
		changes[i].Before, changes[i].After = fmt.Appendf(nil, `{"id":%d}`, -i), fmt.Appendf(nil, `{"id":%d}`, i)
	}
	ship(t, site.Child.Shipper("shop"), changes)
	site.Run()
	name := blobsOf(t, site, "index#")[0]
	loseBlob(t, site, name)
	verdict := Must(audit.Verify(t.Context(), site.Master.Client, nil))(t)[0]
	Equal(t, []any{len(verdict.Problems), verdict.Rows}, []any{1, int64(4000)}, verdict.Problems)
	Contains(t, verdict.Problems[0].Message, name)

	keepFor(t, site, day, true)
	site.Pass(25 * time.Hour)
	Equal(t, admin{t, site}.items("index#"), nil)
}

func TestRetentionDeletesPastALostBlobAndKeepsOneThatIsNotDue(t *testing.T) {
	onMemoryAndDynamoDB(t, func(t *testing.T, home Home) {
		site, changes := audittest.NewOn(t, home), spillingChanges()
		keepFor(t, site, day, false)
		shipInTurns(t, site, changes)
		site.Pass(12 * time.Hour)
		late := numbered(46, 47)
		late[0].After = noisyImage(2, 20_000)
		shipInTurns(t, site, late)
		chunks := blobsOf(t, site, "changes#")
		loseBlob(t, site, chunks[0])
		loseBlob(t, site, blobsOf(t, site, "pieces#")[0])
		restore := loseBlob(t, site, chunks[3])
		site.Pass(14 * time.Hour)
		restore()
		a := admin{t, site}
		Equal(t, []int{len(a.items("changes#")), len(a.items("pieces#"))}, []int{1, 0})
		expectPositions(t, site.Rows(reading.Query{}), 46, 47)
		expectWhole(t, site)
	})
}
