package relay_test

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestTheDocs(t *testing.T) {
	runCases(t, map[string]func(*testing.T, *rig){
		"migration guide": runsThePortOfAnActivationProcedure,
		"rights":          runsWithoutTheAdminRight,
	})
}

// blockWith is the page's code block in a language that holds a text.
func blockWith(t *testing.T, page, language, text string) string {
	t.Helper()
	pattern := regexp.MustCompile("```" + language + "\n([^`]*" + regexp.QuoteMeta(text) + "[^`]*)```")
	found := pattern.FindSubmatch(Must(os.ReadFile("../../../docs/" + page))(t))
	if found == nil {
		t.Fatalf("%s has no %s block with %q", page, language, text)
	}
	return string(found[1])
}

func runsThePortOfAnActivationProcedure(t *testing.T, r *rig) {
	r.Apply(blockWith(t, "migrating.md", "yaml", "take_order"))
	r.db.Do(`CREATE TABLE stock (item text PRIMARY KEY, available int); INSERT INTO stock VALUES ('tea', 3);
		CREATE TABLE order_log (id int, item text, quantity int); CREATE TABLE dialog_errors (handle uuid, description text)`)
	r.db.Do(blockWith(t, "migrating.md", "sql", "LANGUAGE plpgsql"))
	order := func(id int) string {
		message := parley.Text("//shop/Order", fmt.Sprintf(`<Order id="%d" item="tea" quantity="2"/>`, id))
		begin := parley.BeginRequest{From: "Web", To: "//shop/Orders", Contract: "//shop/Ordering", Messages: []parley.Message{message}}
		defer r.relay()
		return Must(r.Client.Begin(t.Context(), begin))(t).Handle
	}
	first := order(1)
	Equal(t, r.expect("web", `<Receipt id="1"/>`)[0].Type, "//shop/Receipt")
	second := order(2)
	Equal(t, *r.expect("web", "<error>")[0].Error, parley.DialogError{Code: 50001, Description: "out of stock"})
	Must(r.Client.End(t.Context(), parley.EndRequest{Handle: first, Error: &parley.DialogError{Code: 1, Description: "gone"}}))(t)
	Must(r.Client.End(t.Context(), parley.EndRequest{Handle: second}))(t)
	r.relay()
	Equal(t, r.db.Texts(`SELECT id || ' ' || available || ' ' || description FROM order_log, stock, dialog_errors`), []string{"1 1 gone"})
	Equal(t, brokertest.List(t, r.Client.Dialogs, parley.Filter{}), nil)
}
