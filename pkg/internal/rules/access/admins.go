package access

import (
	"context"
	"slices"
	"strings"

	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Admins are the IAM principals that have every right, whatever the catalog says.
// Once there is one, any other principal has only the rights of its user in the catalog.
type Admins []string

// ParseAdmins reads ARNs with commas between them.
func ParseAdmins(list string) (admins Admins) {
	for arn := range strings.SplitSeq(list, ",") {
		if arn = strings.TrimSpace(arn); arn != "" {
			admins = append(admins, catalog.PrincipalOf(arn))
		}
	}
	return admins
}

// Caller is the caller whom IAM has let in under that ARN.
func (a Admins) Caller(arn string) Caller {
	if len(a) == 0 {
		return Principal(arn)
	}
	return checkedPrincipal{Principal(arn), slices.Contains(a, catalog.PrincipalOf(arn))}
}

type checkedPrincipal struct {
	Principal
	admin bool
}

func (p checkedPrincipal) Permit(current *catalog.Catalog, right catalog.Right, object string) error {
	switch {
	case p.admin:
		return nil
	case current.UserOfPrincipal(string(p.Principal)) == "":
		return refuse.With(parley.ErrForbidden, "neither the stack's AdminPrincipals nor a user of the catalog lists %s", p.Name())
	}
	return p.Principal.Permit(current, right, object)
}

// OpenToAll reports whether the context's caller has every right only because nothing names a principal.
func OpenToAll(ctx context.Context, current *catalog.Catalog) bool {
	_, unchecked := CallerOf(ctx).(Principal)
	return unchecked && !current.HasPrincipals()
}
