package localstack

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
)

// join does what parley join does, which signs its calls to the master only at a URL of API Gateway.
func (in *instance) join(t *testing.T, master *instance) {
	t.Helper()
	signing := Must(in.RequestCertificate(t.Context(), parley.CertificateRequest{}))(t)
	Must(in.InstallCertificates(t.Context(), Must(master.SignCertificate(t.Context(), signing))(t)))(t)
}

// memberAndMaster are parties that take sealed dialogs only. The master's catalog does not name the member.
func memberAndMaster(t *testing.T, child, hub *instance) (member, master party) {
	t.Helper()
	member, master = child.newParty(t), hub.newParty(t)
	master.apply(t, object{
		"authority": true,
		"routes":    []object{{"name": "members", "address": "TRANSPORT"}},
		"services":  []object{{"name": master.name, "queue": master.name, "contracts": []string{"DEFAULT"}, "send": []string{"members"}}},
	})
	child.join(t, hub)
	return member, master
}

func (p party) beginSealed(t *testing.T, to party, bodies ...string) string {
	t.Helper()
	return Must(p.Begin(t.Context(), parley.BeginRequest{From: p.name, To: to.name, Messages: texts(bodies...)}))(t).Handle
}

func TestASealedDialogOutlivesARotationOfKeys(t *testing.T) {
	t.Parallel()
	r := emulated(t)
	member, master := memberAndMaster(t, r.ownStack(t, map[string]string{"MayCreateKeys": "true"}), r.east)
	handle := member.beginSealed(t, master, "before")
	first := master.expect(t, "before")
	Contains(t, first.Sender, member.Name)

	member.cli(t, "", "cert", "rotate")
	member.send(t, handle, "after")
	Equal(t, master.expect(t, "after").Sender, first.Sender, "sender")
	master.send(t, first.Handle, "reply")
	member.expect(t, "reply")
	for use := range r.cloud.Used() {
		if use.Action == "kms:CreateAlias" && strings.HasSuffix(use.Resource, member.Outputs["BucketName"]+"/wrapping-2") {
			return
		}
	}
	t.Fatal("the rotation made no key")
}

func TestARotationWaitsOutKMSWithTheSameKeys(t *testing.T) {
	r := emulated(t)
	member, master := memberAndMaster(t, r.ownStack(t, map[string]string{"MayCreateKeys": "true"}), r.east)
	var created atomic.Int32
	var lag atomic.Int64
	var createdAt time.Time
	r.inject(t, func(call rig.Call) rig.Fault {
		switch {
		case call.Stack != member.Stack:
		case call.Operation == "kms:CreateKey":
			created.Add(1)
			createdAt = time.Now()
		case call.Operation == "kms:CreateAlias" && time.Since(createdAt) < time.Duration(lag.Load()):
			return rig.Deny
		}
		return rig.NoFault
	})

	// The lag outlasts the call, and the process that made the keys.
	lag.Store(int64(time.Hour))
	_, err := member.withoutRetries(t).RotateCertificates(t.Context(), parley.RotateRequest{})
	Refused(t, err, parley.ErrUnavailable, 0, "repeat the command")
	member.Recycle()
	lag.Store(0)
	member.cli(t, "", "cert", "rotate")
	Equal(t, created.Load(), 2, "keys of the first rotation")

	lag.Store(int64(3 * time.Second))
	member.cli(t, "", "cert", "rotate")
	Equal(t, created.Load(), 4, "keys of both rotations")
	member.beginSealed(t, master, "with the new keys")
	master.expect(t, "with the new keys")
}
