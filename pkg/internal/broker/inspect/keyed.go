package inspect

import (
	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/parley"
)

const (
	// idleKeyedPile is how many idle keyed dialogs of one service make a finding. Fewer may well be keys that last.
	idleKeyedPile = 100
	// sampledKeyed bounds the reads behind that finding, and readForKey those of a search by key.
	sampledKeyed = 128
	readForKey   = 1000
)

// explainKey covers the open dialogs of a key, and their groups.
func (x *explanation) explainKey(key string, filter parley.Filter) error {
	filter.Key = key
	listed, read, found := 0, 0, 0
	within := store.Range{Partition: state.DialogsFamily, Limit: keysPage}
	return x.DB.WalkIndex(x.Ctx, store.Listing, within, func(entry store.Entry) (bool, error) {
		if listed++; listed > x.countableKeys() || read == readForKey || found == explainedDialogs {
			if found > 0 || len(x.Findings) == 0 {
				x.Add(parley.LevelInfo, "search_incomplete", "there are too many dialogs to search them all for key %q", key).
					Fix("parley dialogs --key %s", advice.Word(key))
			}
			return false, nil
		}
		if !state.MayHaveKey(entry, key) {
			return true, nil
		}
		read++
		e, err := x.visibleEndpoint(entry.Item, filter)
		if e == nil {
			return true, err
		}
		found++
		x.explainDialog(e)
		return true, x.explainGroup(e.Queue, e.Group, e.Handle())
	})
}

// countIdleKeyed estimates, from an even sample, how many of a run's old keyed dialogs have had no send for as long.
func (s *survey) countIdleKeyed(run dialogRun) (int, error) {
	if len(run.oldKeyed) < idleKeyedPile {
		return 0, nil
	}
	sampled, idle := min(len(run.oldKeyed), sampledKeyed), 0
	for i := range sampled {
		e, err := txn.Fetch[dialog.Endpoint](s.Ctx, s.DB, run.oldKeyed[i*len(run.oldKeyed)/sampled])
		if err != nil {
			return 0, err
		}
		if e != nil && e.IdleSince() != 0 && s.Now-e.IdleSince() > int64(s.leak) {
			idle++
		}
	}
	if estimate := idle * len(run.oldKeyed) / sampled; estimate >= idleKeyedPile {
		return estimate, nil
	}
	return 0, nil
}

func (s *survey) checkIdleKeyed(found *advice.Findings) {
	for _, service := range s.status.Services {
		if service.IdleKeyed > 0 {
			found.Add(parley.LevelWarning, "keyed_dialogs_idle", "service %q has about %d open dialogs whose keys have had no send for %s",
				service.Name, service.IdleKeyed, advice.Age(s.leak)).
				Fix("send a key's last message with last; for these, run parley end-dialogs --service %s --keyed --older-than %s --drain",
					advice.Word(service.Name), s.leak)
		}
	}
}
