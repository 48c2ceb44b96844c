package service

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	. "github.com/parleymq/parley/internal/check"
)

func read(t *testing.T, text string, args ...string) (*Config, *pflag.FlagSet, error) {
	t.Helper()
	flags := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	for _, name := range []string{"config", "data", "name", "listen", "sqs-inbox"} {
		flags.String(name, "", "")
	}
	flags.StringSlice("host", nil, "")
	flags.Bool("require-tokens", false, "")
	Check(t, flags.Parse(args))
	path := filepath.Join(t.TempDir(), "parley.yaml")
	Check(t, os.WriteFile(path, []byte(text), 0o600))
	config, err := Read(path, flags)
	return config, flags, err
}

func TestKeysSetTheFlagsThatTheCommandLineHasNot(t *testing.T) {
	const odd = `a#b: "c', ${NAME}`
	t.Setenv("NAME", odd)
	const text = "# north\ndata: here\nname: ${NAME}$1\nlisten: 127.0.0.1:1\nhost: [a, b]\nrequire_tokens: true\nsources:\n"
	for _, saved := range []string{
		text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"), Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))(t),
	} {
		config, flags, err := read(t, saved, "--listen", "127.0.0.1:2")
		Check(t, err)
		for name, want := range map[string]string{
			"data": filepath.Join(filepath.Dir(config.path), "here"), "name": odd + "$1", "listen": "127.0.0.1:2", "host": "[a,b]", "require-tokens": "true",
		} {
			Equal(t, flags.Lookup(name).Value.String(), want, name)
		}
		Contains(t, config.Locate(errors.New("--host: no")).Error(), "parley.yaml:5: --host: no")
		Equal(t, config.Locate(errors.New("--listen: no")).Error(), "--listen: no")
		Check(t, config.Locate(nil))
	}
}

func TestTheDocsAndThePackagesConfigurationsAreRead(t *testing.T) {
	t.Setenv("SHOP_DSN", "postgres://owner@127.0.0.1/shop")
	t.Setenv("ORDERS_DSN", "dbname=orders")
	_, example, _ := strings.Cut(string(Must(os.ReadFile("../../../../docs/service.md"))(t)), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	packaged := string(Must(os.ReadFile("../../../../infra/package/parley.yaml"))(t))
	for text, want := range map[string][]string{
		example:  {"shop postgres", "orders relay", "erp listen", "legacy follow"},
		packaged: nil,
		strings.NewReplacer("\n#s", "\ns", "\n#n", "\nn", "\n#  ", "\n  ").Replace(packaged): {"shop postgres"},
	} {
		config, _, err := read(t, text)
		Check(t, err)
		var got []string
		for _, source := range config.Sources {
			got = append(got, source.Name+" "+source.Kind)
		}
		Equal(t, got, want)
	}
}

func TestAMistakeShowsItsLineAndNoPassword(t *testing.T) {
	const password = "hunter2"
	t.Setenv("BROKEN", "postgres://owner:"+password+"/x@127.0.0.1/shop")
	t.Setenv("EMPTY", "")
	const sources = "name: north\nsources:\n  - {name: first, follow: a}\n"
	for text, want := range map[string]string{
		"":                                       ":1: the file is empty",
		"# nothing\n":                            ":1: the file is empty",
		"- a\n":                                  ":1: expected keys",
		"name: a\n---\nname: b\n":                ":2: a configuration is one",
		"name: a\n\tdata: b\n":                   ":2: ",
		"name: a\nlisen: b\n":                    `:2: unknown key "lisen" (nearest: "listen"`,
		"name: a\nsqs-inbox: b\n":                `:2: unknown key "sqs-inbox" (nearest: "sqs_inbox"`,
		"name: a\nconfig: b\n":                   `:2: unknown key "config"`,
		"name: a\n\nname: b\n":                   ":3: the key is on line 1",
		"name: a\ndata:\n":                       ":2: data: it has no value",
		"name: a\ndata: ~\n":                     ":2: data: it has no value",
		"name: [a, b]\n":                         ":1: name: expected one value",
		"name: a\ndata: ${EMPTY}/x\n":            ":2: data: the environment variable EMPTY",
		"require_tokens: ${BROKEN}\n":            ":1: require_tokens: expected true or false",
		"sources:\n  name: a\n":                  ":2: sources: expected a list",
		sources + "  - {name: b}":                ":4: a source needs one of",
		sources + "  - {follow: b}":              ":4: a source needs a name",
		sources + `  - {name: "\a", follow: b}`:  ":4: name: ",
		sources + "  - {name: first, follow: b}": `:4: another source is named "first"`,
		sources + "  - name: b\n    follow: b\n    listen: ':1'":                   ":6: a source has only one of",
		sources + "  - name: b\n    follow: b\n    tables: [a]":                    `:6: unknown key "tables"`,
		sources + "  - name: b\n    follow: b\n    exclude:\n    - a.b\n    - c":   ":8: exclude: ",
		sources + "  - {name: b, listen: '4030'}":                                  ":4: listen: address 4030: missing port",
		sources + "  - {name: b, listen: ':1', tls_key: k}":                        ":4: source b: tls_cert and tls_key go together",
		sources + "  - {name: b, postgres: dbname=a, snapshot: true}":              ":4: source b: snapshot needs tables",
		sources + "  - {name: b, postgres: dbname=a, poll: 0s}":                    ":4: source b: poll must",
		sources + "  - {name: b, postgres: dbname=a, exclude: ['${EMPTY}']}":       ":4: exclude: the environment variable EMPTY",
		sources + "  - {name: b, postgres: '${BROKEN}'}":                           ":4: postgres: it is not a DSN",
		sources + "  - {name: b, postgres: ${BROKEN}}":                             ":4: ",
		sources + "  - {name: b, postgres: host=a password=x," + password + "@ y}": ":4: this is not a key",
		sources + "  - {name: b, postgres: password=x," + password + "}":           ":4: this is not a key",
		strings.Repeat("#", configBytes+1):                                         "at most",
	} {
		_, _, err := read(t, text)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || !strings.Contains(got, "parley.yaml:") || strings.Contains(got, password) {
			t.Errorf("%.200q gives %q, not %q", text, got, want)
		}
	}
}
