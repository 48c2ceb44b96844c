package catalog

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/rules/security"
)

const defaultMaxHops = 8

// access is the security sections, arranged for look-up.
type access struct {
	users    map[string]User
	bindings map[string]Binding // by service
	grants   map[string][]Grant // by user
	// tokens and principals lead to users.
	tokens, principals map[string]string
	anchors            []security.Anchor
}

func indexAccess(document Document) access {
	a := access{
		users: byName(document.Users), bindings: map[string]Binding{}, grants: map[string][]Grant{},
		tokens: map[string]string{}, principals: map[string]string{},
	}
	for _, binding := range document.Bindings {
		a.bindings[binding.Service] = binding
	}
	for _, grant := range document.Grants {
		a.grants[grant.User] = append(a.grants[grant.User], grant)
	}
	for _, user := range document.Users {
		for _, digest := range user.Tokens {
			a.tokens[digest] = user.Name
		}
		for _, arn := range user.Principals {
			a.principals[PrincipalOf(arn)] = user.Name
		}
	}
	return a
}

func (c *Catalog) loadAnchors() error {
	for _, entry := range c.Document.Certificates {
		parsed, err := entry.parse()
		if err != nil {
			return fmt.Errorf("certificate %q: %w", entry.Name, err)
		}
		c.anchor(entry, parsed)
	}
	return nil
}

func (c *Catalog) anchor(entry Certificate, parsed *security.Certificate) {
	if entry.Status != Off {
		c.anchors = append(c.anchors, security.Anchor{Certificate: parsed, User: entry.User, Master: entry.Master})
	}
}

func (entry Certificate) parse() (*security.Certificate, error) {
	parsed, err := security.ParsePEM(entry.PEM)
	if err != nil {
		return nil, err
	}
	if len(parsed) > 1 {
		return nil, fmt.Errorf("there are %d certificates; give each an entry of its own", len(parsed))
	}
	return parsed[0], nil
}

// Anchors are the certificates that the catalog trusts.
func (c *Catalog) Anchors() []security.Anchor { return c.anchors }

// IsAuthority reports whether the instance takes members.
func (c *Catalog) IsAuthority() bool { return c.Document.Authority != nil && *c.Document.Authority }

// BoundTo is the identity that must hold a far service, or "".
func (c *Catalog) BoundTo(service string) string { return c.bindings[service].User }

// IdentityOf is the service's own identity, or "".
func (c *Catalog) IdentityOf(service string) string { return c.services[service].Identity }

// PeerAt is the identity that a route expects at an address, or "".
func (c *Catalog) PeerAt(address string) string {
	for _, route := range c.Document.Routes {
		if route.Address == address && route.Peer != "" && route.Status != Off {
			return route.Peer
		}
	}
	return ""
}

// Transport is the transport's settings, with defaults.
func (c *Catalog) Transport() Transport {
	settings := *cmp.Or(c.Document.Transport, &Transport{})
	settings.MaxHops = cmp.Or(settings.MaxHops, defaultMaxHops)
	return settings
}

// MayDeliver reports whether the party may hand frames to this instance.
func (c *Catalog) MayDeliver(party security.Party) bool {
	allowed := c.Transport().Allow
	return party.In(allowed) || len(allowed) == 0 && party.Identity != ""
}

// MaySend reports whether a party in another instance may begin dialogs with the service.
// Being an admin of the API does not count.
func (c *Catalog) MaySend(party security.Party, service string) bool {
	if party.Member && c.IsCaller(party.Identity) {
		return security.Party{Member: true}.In(c.services[service].Send)
	}
	return party.In(c.services[service].Send) ||
		c.granted(party.Identity, RightSend, service) || c.granted(security.UserOf(party.Identity), RightSend, service)
}

// IsCaller reports whether a user stands for a token, an IAM principal or a handler. A member chooses its own name, so it
// never gets the rights of such a user.
func (c *Catalog) IsCaller(user string) bool {
	return len(c.users[user].Tokens)+len(c.users[user].Principals) > 0 ||
		slices.ContainsFunc(c.Document.Queues, func(queue Queue) bool { return queue.Activation != nil && queue.Activation.User == user })
}

// Allows reports whether a caller of the API has a right.
func (c *Catalog) Allows(user string, right Right, object string) bool {
	return c.granted(user, right, object) || c.granted(user, RightAdmin, "") ||
		right == RightStatus && c.granted(user, RightReceive, object) ||
		right == RightSend && c.MaySend(security.Party{Identity: user}, object)
}

func (c *Catalog) granted(user string, right Right, object string) bool {
	return slices.ContainsFunc(c.grants[user], func(grant Grant) bool {
		return slices.Contains(grant.Rights, right) && (grant.object() == object || grant.object() == Every)
	})
}

func (g Grant) object() string { return cmp.Or(g.Queue, g.Service, g.Table) }

// TokenDigest is what the catalog keeps of a token.
func TokenDigest(token string) string {
	sum := sha256.Sum256([]byte(token))
	return "sha256:" + hex.EncodeToString(sum[:])
}

// UserOfToken returns "" for an unknown token.
func (c *Catalog) UserOfToken(token string) string { return c.tokens[TokenDigest(token)] }

// UserOfPrincipal returns "" for an IAM principal that no user lists.
func (c *Catalog) UserOfPrincipal(arn string) string { return c.principals[PrincipalOf(arn)] }

// HasTokens reports whether any user has a token.
func (c *Catalog) HasTokens() bool { return len(c.tokens) > 0 }

// HasPrincipals reports whether any user lists an IAM principal.
func (c *Catalog) HasPrincipals() bool { return len(c.principals) > 0 }

// PrincipalOf gives a role and its sessions one name. A session's ARN lacks the role's path, so that is left out.
func PrincipalOf(arn string) string {
	parts := strings.SplitN(arn, ":", 6)
	if len(parts) < 6 {
		return arn
	}
	switch path := strings.Split(parts[5], "/"); {
	case parts[2] == "sts" && path[0] == "assumed-role" && len(path) == 3:
		parts[2], parts[5] = "iam", "role/"+path[1]
	case parts[2] == "iam" && path[0] == "role":
		parts[5] = "role/" + path[len(path)-1]
	}
	return strings.Join(parts, ":")
}
