package localstack

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/pkg/parley"
	"github.com/parleymq/parley/pkg/parleyaws"
)

func roleARN(name string) string { return "arn:aws:iam::" + emulator.Account + ":role/" + name }

// as calls the stack under another role.
func (in *instance) as(t *testing.T, role string) *parley.Client {
	t.Helper()
	config := in.config
	config.Credentials = credentials.NewStaticCredentialsProvider(role, "test", "")
	return Must(parleyaws.NewClientFromConfig(config, in.url, parley.WithRetryFor(Patience/4)))(t)
}

func (in *instance) isOpen(t *testing.T) bool {
	t.Helper()
	return slices.ContainsFunc(Must(in.Status(t.Context(), parley.StatusOptions{}))(t).Findings, func(finding parley.Finding) bool {
		return finding.Code == "stack_open" && finding.Level == parley.LevelWarning
	})
}

func TestAdminPrincipalsShutOutEveryOtherCaller(t *testing.T) {
	t.Parallel()
	in := emulated(t).ownStack(t, map[string]string{"AdminPrincipals": roleARN("ops/test") + "," + roleARN("deputy")})
	p, shop := in.newParty(t), in.as(t, "shop")
	begin := parley.BeginRequest{From: p.name, To: p.name}
	Equal(t, in.isOpen(t), false)
	Must(in.as(t, "deputy").Begin(t.Context(), begin))(t)
	Refused(t, ErrorOf(shop.Begin(t.Context(), begin)), parley.ErrForbidden, 0, "AdminPrincipals", roleARN("shop"))

	// The catalog need not name the admins.
	rights := object{
		"users":  []object{{"name": "shop", "principals": []string{roleARN("shop")}}},
		"grants": []object{{"name": "shop", "user": "shop", "rights": []string{"receive"}, "queue": p.name}},
	}
	Refused(t, ErrorOf(shop.ApplyCatalog(t.Context(), jsonOf(t, rights), parley.ApplyOptions{})), parley.ErrForbidden, 0)
	in.apply(t, rights)
	Eventually(t, "the shop may begin a dialog", func() bool { return ErrorOf(shop.Begin(t.Context(), begin)) == nil })
	Refused(t, ErrorOf(shop.ApplyCatalog(t.Context(), jsonOf(t, rights), parley.ApplyOptions{})), parley.ErrForbidden, 0, "admin")
	in.newParty(t)
}

func TestAStackWithoutAdminsWorksAndSaysThatItIsOpen(t *testing.T) {
	t.Parallel()
	in := emulated(t).ownStack(t, map[string]string{"AdminPrincipals": ""})
	p := in.newParty(t)
	Must(in.as(t, "anyone").Begin(t.Context(), parley.BeginRequest{From: p.name, To: p.name}))(t)
	Equal(t, in.isOpen(t), true)
	in.apply(t, object{
		"users":  []object{{"name": "ops", "principals": []string{roleARN("test")}}},
		"grants": []object{{"name": "ops", "user": "ops", "rights": []string{"admin"}}},
	})
	Eventually(t, "the finding is gone", func() bool { return !in.isOpen(t) })
}
