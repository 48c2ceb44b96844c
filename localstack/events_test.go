package localstack

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
)

// logicalID turns a directory of functions/, such as end-conversation, into its name in the template.
func logicalID(directory string) (id string) {
	for word := range strings.SplitSeq(directory, "-") {
		id += strings.ToUpper(word[:1]) + word[1:]
	}
	return id + "Function"
}

func namesIn(t *testing.T, directory string) []string {
	t.Helper()
	var names []string
	for _, entry := range Must(os.ReadDir(filepath.Join(rig.Root(), directory)))(t) {
		names = append(names, strings.TrimSuffix(entry.Name(), ".json"))
	}
	return names
}

func TestEverySampleEventIsServed(t *testing.T) {
	t.Parallel()
	r := emulated(t)
	_, stream := r.newStreamedTable(t)
	shop := r.ownStack(t, map[string]string{"CaptureStreamArn": stream, "AdminPrincipals": roleARN("test") + "," + roleARN("shop")})
	shop.apply(t, object{
		"transport": object{"allow": []string{"public"}},
		"queues":    []object{{"name": "web"}, {"name": "orders"}},
		"services":  []object{{"name": "//shop/Web", "queue": "web"}, {"name": "//shop/Orders", "queue": "orders", "contracts": []string{"DEFAULT"}}},
	})
	var replayed []string
	replay := func(sample, answerHolds string) {
		t.Helper()
		function, _, _ := strings.Cut(sample, ".")
		event := Must(os.ReadFile(filepath.Join(rig.Root(), "events", sample+".json")))(t)
		answer := Must(shop.Invoke(logicalID(function), event))(t)
		var response struct{ Body string }
		Check(t, json.Unmarshal(answer, &response))
		Contains(t, string(answer)+response.Body, answerHolds)
		replayed = append(replayed, sample)
	}
	replay("send", `"first_sequence":0`)
	replay("send.base64", `"first_sequence":1`)
	replay("send.rest", `"first_sequence":2`)
	replay("receive", `"json":{"order": 42}`)
	replay("admin", `"far_service":"//shop/Orders"`)
	replay("end-conversation", `"number":8426`)
	replay("end-conversation.schedule", `{"draining":0}`)
	replay("deliver", `{"batchItemFailures":[]}`)
	Contains(t, fmt.Sprint(all(t, shop.Events, parley.Filter{Service: "//shop/Orders"})), "sent at 2026-01-05 09:30 UTC, more than 14 days ago")
	replay("capture", "{}")
	Equal(t, len(all(t, shop.Transmission, parley.Filter{Service: auditSource})), 1, "dialogs that wait for the audit's master")
	for _, hint := range []string{"transmit", "tick", "tick.sweep", "tick.sweep-blobs", "activation", "activation.stream"} {
		replay(hint, "{}")
	}

	for _, name := range slices.Concat(namesIn(t, "events"), namesIn(t, "functions")) {
		if !slices.Contains(replayed, name) {
			t.Errorf("events/%s.json is missing or is not replayed", name)
		}
	}
}
