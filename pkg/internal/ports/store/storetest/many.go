package storetest

import (
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/ports/store"
)

func getMany(t *testing.T, s store.Store) {
	many, ok := s.(store.ManyGetter)
	if !ok {
		t.Skip("the store reads one item at a time")
	}
	Check(t, s.Commit(t.Context(), Puts(Item("a"), Item("b"), Item("c"))))
	versions := map[string]store.Version{}
	for _, item := range Must(many.GetMany(t.Context(), []store.Key{Item("a").Key, Item("missing").Key, Item("c").Key}))(t) {
		if versions[item.Key.Sort] = item.Version; item.Version != store.Absent {
			Equal(t, string(item.Data), item.Key.Sort)
		}
	}
	Equal(t, versions, map[string]store.Version{"a": 1, "missing": store.Absent, "c": 1})
}
