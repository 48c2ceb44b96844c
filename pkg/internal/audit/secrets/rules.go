// Package secrets keeps a source's column rules on the child, and applies them to changes before they are shipped:
// which columns are left out, which are hashed, and which make up a row's key.
package secrets

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/items"
)

type kind string

const (
	exclude kind = "exclude"
	hash    kind = "hash"
	key     kind = "key"
)

// Request is what one run asks for, beside the rules that the source has.
type Request struct {
	Exclude, Hash []Name
	// Key replaces the key columns of the tables that it names.
	Key []Name
	// Lift ends rules of Exclude or Hash, and LiftKey those of Key.
	Lift, LiftKey []Name
	// AllowMissing names rules whose table or column this run's input may lack.
	AllowMissing []Name
	// Schemaless is for one table whose rows have no fixed columns.
	Schemaless bool
}

type rule struct {
	Kind kind `json:"kind"`
	Name
	// Unconfirmed holds until the rule has matched a column, or was allowed to be missing. Until then it may be a typo.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
	// Found is the table in which it first matched, and Beside the leading columns of that image.
	Found  *table   `json:"found,omitempty"`
	Beside []string `json:"beside,omitempty"`

	// given and optional are what this run's request says of it.
	given, optional bool
}

func (r rule) String() string { return fmt.Sprintf("%s %s", r.Kind, r.Name) }

func (r rule) hides() bool { return r.Kind != key }

func (r rule) equals(other rule) bool { return r.Kind == other.Kind && r.same(other.Name) }

// Rules are a source's rules during one run. They are not safe for concurrent use.
type Rules struct {
	shipper *audit.Shipper
	// kept is what the child has stored, and opened the rules that it had when the run began.
	kept   items.Item[kept]
	opened []rule

	rules      []rule
	secret     Secret
	schemaless bool
	unsaved    bool
	plans      map[table]*plan
}

// Open reads the source's rules and merges the request into them. Nothing is stored until Save.
func Open(ctx context.Context, shipper *audit.Shipper, request Request) (*Rules, error) {
	item, err := keptItems.Get(ctx, shipper.Client, keptKey(shipper))
	if err != nil {
		return nil, err
	}
	r := &Rules{
		shipper: shipper, kept: item, opened: item.Value.Rules, rules: slices.Clone(item.Value.Rules),
		secret: item.Value.Secret, schemaless: request.Schemaless, plans: map[table]*plan{},
	}
	if err := r.merge(request); err != nil {
		return nil, err
	}
	if r.secret == nil && r.Hides() {
		r.secret = make(Secret, 32)
		_, _ = rand.Read(r.secret) // it never fails
	}
	r.unsaved = !slices.EqualFunc(r.rules, r.opened, func(a, b rule) bool { return a.equals(b) && a.Unconfirmed == b.Unconfirmed })
	return r, nil
}

func (r *Rules) merge(request Request) error {
	if err := r.lift(request.Lift, true); err != nil {
		return err
	}
	if err := r.lift(request.LiftKey, false); err != nil {
		return err
	}
	for _, name := range request.Exclude {
		if slices.ContainsFunc(request.Hash, name.same) {
			return fmt.Errorf("%s cannot be both excluded and hashed", name)
		}
		r.add(exclude, name)
	}
	for _, name := range request.Hash {
		r.add(hash, name)
	}
	for _, name := range request.Key {
		r.add(key, name)
	}
	r.rules = slices.DeleteFunc(r.rules, func(old rule) bool {
		// Without fixed columns, a typo shows late. It has hidden nothing, so correcting the request is enough.
		replaced := old.Kind == key && slices.ContainsFunc(request.Key, old.sharesTable) || r.schemaless && old.Unconfirmed
		return replaced && !old.given
	})
	for _, name := range request.AllowMissing {
		if err := r.allowMissing(name); err != nil {
			return err
		}
	}
	return r.checkKeys()
}

func (r *Rules) lift(names []Name, hiding bool) error {
	for _, name := range names {
		isIt := func(old rule) bool { return old.hides() == hiding && old.same(name) }
		if !slices.ContainsFunc(r.opened, isIt) {
			return r.noSuchRule("lift", name)
		}
		r.rules = slices.DeleteFunc(r.rules, isIt)
	}
	return nil
}

func (r *Rules) add(k kind, name Name) {
	i := slices.IndexFunc(r.rules, func(old rule) bool { return old.hides() == (k != key) && old.same(name) })
	if i < 0 {
		i, r.rules = len(r.rules), append(r.rules, rule{Name: name, Unconfirmed: true})
	}
	r.rules[i].Kind, r.rules[i].quoted, r.rules[i].given = k, name.quoted, true
}

func (r *Rules) allowMissing(name Name) error {
	found := false
	for i := range r.rules {
		if rule := &r.rules[i]; rule.same(name) {
			found, rule.optional, rule.Unconfirmed = true, true, false
		}
	}
	if !found {
		return r.noSuchRule("allow to be missing", name)
	}
	return nil
}

func (r *Rules) checkKeys() error {
	for _, k := range r.rules {
		for _, e := range r.rules {
			if k.Kind == key && e.Kind == exclude && k.sharesTable(e.Name) && strings.EqualFold(k.Column, e.Column) {
				return fmt.Errorf("%s cannot be both excluded and part of the key; hash it, and rows can still be told apart", e.Name)
			}
		}
	}
	return nil
}

func (r *Rules) noSuchRule(verb string, name Name) error {
	has := "it has none"
	if len(r.rules) > 0 {
		has = "it has: " + strings.Join(r.List(), ", ")
	}
	return fmt.Errorf("source %q has no such rule for %s to %s; %s", r.shipper.Options.Source, name, verb, has)
}

// Withdraw takes back the refused rules that this run added, so that a typo does not stop the corrected command too.
func (r *Rules) Withdraw(mismatch *Mismatch) {
	for _, refused := range mismatch.rules {
		if !refused.Unconfirmed || slices.ContainsFunc(r.opened, refused.equals) {
			continue
		}
		// A key is replaced whole, so it is put back whole.
		goes := func(other rule) bool {
			return other.equals(refused) || refused.Kind == key && other.Kind == key && other.sharesTable(refused.Name)
		}
		r.rules = slices.DeleteFunc(r.rules, goes)
		r.rules = append(r.rules, slices.DeleteFunc(slices.Clone(r.opened), func(old rule) bool { return !goes(old) })...)
		r.unsaved = true
	}
	clear(r.plans)
}

// List has the rules in words, such as "exclude customers.card".
func (r *Rules) List() []string {
	var list []string
	for _, rule := range r.rules {
		list = append(list, rule.String())
	}
	return list
}

// Hides reports whether any column is excluded or hashed.
func (r *Rules) Hides() bool { return slices.ContainsFunc(r.rules, rule.hides) }

// Secret is nil for a source that never hid a column.
func (r *Rules) Secret() Secret { return r.secret }
