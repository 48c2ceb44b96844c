package postgres_test

import (
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
)

func TestReceipts(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"pruning":         prunesOnlyWhatTheMasterHasStored,
		"restored master": shipsAgainWhatARestoredMasterLacks,
		"lost for good":   prunesPastWhatIsLostForGood,
	})
}

func (r *rig) logged() []string {
	return r.db.Texts(`SELECT position::text FROM parley.log ORDER BY 1`)
}

func prunesOnlyWhatTheMasterHasStored(t *testing.T, r *rig) {
	r.options.Keep = 0
	r.expect()
	r.db.Do(`INSERT INTO t VALUES (1), (2), (3)`)
	for range 2 {
		Must(r.try())(t)
		r.Settle() // the master's instance has the messages, and has yet to store them
	}
	Equal(t, r.logged(), []string{"1", "2", "3"})
	r.Pass(time.Minute)
	r.options.Keep = time.Hour
	r.capture()
	Equal(t, r.logged(), []string{"1", "2", "3"})
	r.options.Keep = 0
	r.capture()
	Equal(t, r.logged(), []string{"3"})
}

func shipsAgainWhatARestoredMasterLacks(t *testing.T, r *rig) {
	r.expect()
	r.db.Do(`INSERT INTO t VALUES (1)`)
	r.expect(inserted(1))
	restore := r.Master.Backup()
	r.db.Do(`INSERT INTO t VALUES (2), (3)`)
	r.expect(inserted(2), inserted(3))
	restore()
	Await(t, "a quiet source to show its loss", func() ([]audit.Missing, bool) {
		Must(r.try())(t)
		r.Pass(time.Minute)
		missing := r.Lag()[0].Missing
		return missing, len(missing) == 1 && missing[0].Span == audit.Span{From: 2, To: 3}
	})
	r.options.Keep = 0
	Equal(t, Must(r.try())(t).Changes, 2)
	Equal(t, Must(r.try())(t).Changes, 0, "the same receipt is answered once")
	Equal(t, r.logged()[len(r.logged())-2:], []string{"2", "3"})
	Equal(t, audittest.Gists(r.Rows(reading.Query{})), []string{inserted(1), inserted(2), inserted(3)})
	Equal(t, r.Lag()[0].Missing, nil)
}

func prunesPastWhatIsLostForGood(t *testing.T, r *rig) {
	r.options.Keep = 0
	r.expect()
	restore := r.Master.Backup()
	r.db.Do(`INSERT INTO t VALUES (1), (2), (3)`)
	r.capture()
	r.capture()
	restore()
	r.db.Do(`INSERT INTO t VALUES (4), (5)`)
	Await(t, "the rest to be stored and pruned", func() ([]string, bool) {
		Must(r.try())(t)
		r.Pass(time.Minute)
		return r.logged(), len(r.logged()) == 1 && len(r.Rows(reading.Query{})) == 3
	})
	Equal(t, r.Lag()[0].Missing[0].Span, audit.Span{From: 1, To: 2})
	Equal(t, Must(r.try())(t).Changes, 0)
}
