package audittest

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/items"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

var newFixture = flag.String("fixture", "", "write the fixture of a new format to this new file")

// SkipUnlessWriting skips a test that writes a fixture, unless -fixture names one.
func SkipUnlessWriting(t testing.TB) {
	if *newFixture == "" {
		t.Skip("it runs with -fixture")
	}
}

// WriteFixture saves a table under the name that -fixture gives. It never replaces a file.
func (i *Instance) WriteFixture(table string) {
	text := Must(json.MarshalIndent(List(i.t, i.Items, parley.Filter{Table: table}), "", " "))(i.t)
	file := Must(os.OpenFile(*newFixture, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))(i.t)
	_, err := file.Write(append(text, '\n'))
	Check(i.t, errors.Join(err, file.Close()))
}

// LoadFixture makes a table hold what a fixture does, with each pair of texts replaced as by strings.NewReplacer.
func (i *Instance) LoadFixture(table, path string, replacements ...string) {
	var stored []json.RawMessage
	text := strings.NewReplacer(replacements...).Replace(string(Must(os.ReadFile(path))(i.t)))
	Check(i.t, json.Unmarshal([]byte(text), &stored))
	i.ReplaceItems(table, stored)
}

// ReplaceItems makes a table hold those items and no others.
func (i *Instance) ReplaceItems(table string, stored []json.RawMessage) {
	for _, text := range List(i.t, i.Items, parley.Filter{Table: table}) {
		var key items.Key
		Check(i.t, json.Unmarshal(text, &key))
		Must(i.Do("", items.Table[any](table).Remove(key)))(i.t)
	}
	for _, item := range stored {
		Must(i.Do("", parley.Op{Put: &parley.PutOp{Table: table, Item: item}}))(i.t)
	}
}
