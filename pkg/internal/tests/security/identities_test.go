package security_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func joinWith(t *testing.T, child, master *Node, request parley.CertificateRequest, replace bool) error {
	t.Helper()
	signing := requestOf(t, child, request)
	signing.Replace = replace
	admission, err := master.SignCertificate(AsAdmin(t), signing)
	if admission.Replace = replace; err == nil {
		_, err = child.InstallCertificates(AsAdmin(t), admission)
	}
	return err
}

// conversation is an open dialog from ann to hq.
type conversation struct {
	family
	initiator, target string
}

func (f family) converse() conversation {
	f.t.Helper()
	handle := order(f.ann, "hello")
	f.Settle()
	return conversation{f, handle, f.hq.Expect("orders", "hello")[0].Handle}
}

func (f family) wait(minutes int) {
	f.t.Helper()
	for range minutes {
		f.Advance(time.Minute)
	}
}

// goesOn shows that the dialog still carries messages both ways, the master's first.
func (c conversation) goesOn() {
	c.t.Helper()
	c.hq.Say(c.target, "down")
	c.wait(4)
	c.ann.Expect("web", "down")
	c.ann.Say(c.initiator, "up")
	c.wait(4)
	c.hq.Expect("orders", "up")
	Equal(c.t, append(List(c.t, c.hq.Transmission, parley.Filter{}), List(c.t, c.ann.Transmission, parley.Filter{})...), nil)
}

func rotate(t *testing.T, c *Cluster, n *Node) {
	t.Helper()
	c.Advance(time.Minute)
	Must(n.RotateCertificates(AsAdmin(t), parley.RotateRequest{}))(t)
	c.Settle()
}

func TestJoiningAgainKeepsTheMembersName(t *testing.T) {
	t.Parallel()
	c := NewCluster(t, Memory)
	f := family{Cluster: c, t: t, hq: add(c, "hq", masterCatalog), ann: add(c, "ann", childCatalog)}
	Check(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{Name: "branch-7"}, false))
	open := f.converse()
	join(t, f.ann, f.hq)
	Equal(t, len(certificatesOf(t, f.hq, "member")), 1)
	open.goesOn()

	Refused(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{Name: "ann"}, false), parley.ErrWouldStrand, 0, `"branch-7"`, "--replace")
	open.goesOn()
	Check(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{Name: "ann"}, true))
	f.stillServes(f.ann)
	Check(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{Name: "branch-7"}, true))
	open.goesOn()
}

func TestAMemberThatMovesAndJoinsAgainIsFoundByItsOpenDialogs(t *testing.T) {
	for _, rotated := range []bool{false, true} {
		f := familyOn(t, NewCluster(t, Memory))
		open := f.converse()
		if rotated {
			rotate(t, f.Cluster, f.ann)
		}
		f.Advance(time.Minute)
		f.ann.Config.Address = AddressOf("elsewhere")
		f.ann.Restart()
		join(t, f.ann, f.hq)
		open.goesOn()
	}
}

func TestAMasterThatMovesIsFoundByTheDialogsThatItBegan(t *testing.T) {
	f := newFamily(t)
	apply(t, f.ann, "services: [{name: Web, queue: web, contracts: [DEFAULT], send: [hq]}]\nroutes: [{name: back, address: TRANSPORT}]")
	apply(t, f.hq, "users: [{name: ann}]\nbindings: [{name: ann, service: Web, user: ann}]")
	f.hq.Open(parley.BeginRequest{From: "Payroll", To: "Web", Messages: Texts("hours?")})
	f.wait(1)
	handle := f.ann.Expect("web", "hours?")[0].Handle
	f.hq.Config.Address = AddressOf("elsewhere")
	f.hq.Restart()
	join(t, f.ann, f.hq)
	f.ann.Say(handle, "eight")
	f.Settle()
	f.hq.Expect("orders", "eight")
}

func resume(t *testing.T, n *Node) {
	t.Helper()
	Equal(t, Must(n.Recover(AsAdmin(t), parley.RecoverRequest{Choice: parley.RecoveryResume}))(t).More, false)
}

func TestARestoreFromBeforeARotationMendsItself(t *testing.T) {
	for _, names := range []string{"hq hq", "ann ann", "hq ann", "ann hq"} {
		t.Run("restored and rotated: "+names, func(t *testing.T) {
			onBothTransports(t, func(t *testing.T, c *Cluster, connect func(...*Node)) {
				f := familyOn(t, c, Restorable)
				connect(f.hq, f.ann, f.bert)
				nodes := map[string]*Node{"hq": f.hq, "ann": f.ann}
				restored, rotated, _ := strings.Cut(names, " ")
				open := f.converse()
				restore := BackUp(nodes[restored])
				rotate(t, c, nodes[rotated])
				f.stillServes(f.ann)
				f.wait(1)
				restore()
				resume(t, nodes[restored])
				open.goesOn()
				f.stillServes(f.ann)
				f.stillServes(f.bert)
			})
		})
	}
}

func TestAMemberThatItsRestoredMasterCannotReachAsksForTheCertificate(t *testing.T) {
	t.Parallel()
	f := familyOn(t, NewCluster(t, Memory), Restorable)
	connectDirectly(f.hq, f.ann)
	restore := BackUp(f.hq)
	rotate(t, f.Cluster, f.hq)
	f.stillServes(f.ann)
	f.wait(1)
	restore()
	f.hq.Config.Transport = direct{}
	resume(t, f.hq)
	order(f.ann, "after")
	f.wait(2)
	f.hq.Expect("orders", "after")
}

func TestJoiningAgainTakesTheCertificateOfARestoredMaster(t *testing.T) {
	t.Parallel()
	f := familyOn(t, NewCluster(t, Memory), Restorable)
	restore := BackUp(f.hq)
	rotate(t, f.Cluster, f.hq)
	f.stillServes(f.ann)
	restore()
	resume(t, f.hq)
	join(t, f.ann, f.hq)
	f.stillServes(f.ann)
}

func TestARestoredMasterWarnsOfRevocationsAndStillRefusesReplacedKeys(t *testing.T) {
	t.Parallel()
	f := familyOn(t, NewCluster(t, Memory), Restorable)
	f.wait(1)
	Check(t, joinWith(t, add(f.Cluster, "carl", childCatalog), f.hq, parley.CertificateRequest{Name: "bert"}, true))
	restore := BackUp(f.hq)
	restore()
	var said string
	for _, finding := range Must(f.hq.Status(AsAdmin(t), parley.StatusOptions{}))(t).Findings {
		said += finding.Code + finding.Fix
	}
	Contains(t, said, "restore_undoes_revocations", "parley cert revoke")
	Must(f.hq.RevokeCertificates(AsAdmin(t), parley.RevokeRequest{Identity: "ann"}))(t)
	resume(t, f.hq)
	for child, reason := range map[*Node]string{f.ann: "revoked", f.bert: "not that of the member"} {
		order(child, "let me in")
		refusesFrame(t, f.Cluster, f.hq, onlyFrame(t, f.Cluster).Frame, reason)
	}
}

func TestTheWaysBackFromWhatARestoreForgets(t *testing.T) {
	t.Run("a replacement", func(t *testing.T) {
		f := familyOn(t, NewCluster(t, Memory), Restorable)
		restore, carl := BackUp(f.hq), add(f.Cluster, "carl", childCatalog)
		f.wait(1)
		Check(t, joinWith(t, carl, f.hq, parley.CertificateRequest{Name: "bert"}, true))
		restore()
		resume(t, f.hq)
		order(carl, "from the successor")
		f.Settle()
		f.hq.Expect("orders", "from the successor")
		order(f.bert, "from the earlier holder")
		refusesFrame(t, f.Cluster, f.hq, onlyFrame(t, f.Cluster).Frame, "not that of the member")
	})
	t.Run("a join", func(t *testing.T) {
		f := familyOn(t, NewCluster(t, Memory), Restorable)
		restore, carl := BackUp(f.hq), add(f.Cluster, "carl", childCatalog)
		join(t, carl, f.hq)
		restore()
		resume(t, f.hq)
		order(carl, "waits")
		refusesFrame(t, f.Cluster, f.hq, onlyFrame(t, f.Cluster).Frame, "run parley join again")
		join(t, carl, f.hq)
		f.wait(1)
		f.hq.Expect("orders", "waits")
	})
	t.Run("a retired authority", func(t *testing.T) {
		f := familyOn(t, NewCluster(t, Memory), Restorable)
		open, restore := f.converse(), BackUp(f.hq)
		retire := parley.RotateRequest{Authority: true}
		Must(f.hq.RotateCertificates(AsAdmin(t), retire))(t)
		Check(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{}, true))
		restore()
		Must(f.hq.RotateCertificates(AsAdmin(t), retire))(t)
		resume(t, f.hq)
		Check(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{}, true))
		open.goesOn()
	})
}

func TestAnIdentityCannotChangeUnderOpenEncryptedDialogs(t *testing.T) {
	f := newFamily(t)
	open := f.converse()
	f.hq.Open(parley.BeginRequest{From: "Payroll", To: "Orders", Messages: Texts("local")})
	f.hq.Expect("orders", "local")
	const orders = "services: [{name: Orders, queue: orders, contracts: [DEFAULT], send: [members], identity: billing}]"
	Refused(t, ErrorOf(f.hq.Apply(orders, parley.ApplyOptions{})), parley.ErrWouldStrand, 0, open.target, `as "hq"`, `as "billing"`)
	Refused(t, ErrorOf(f.ann.Apply("services: [{name: Web, queue: web, identity: till}]", parley.ApplyOptions{})), parley.ErrWouldStrand, 0)
	apply(t, f.ann, "services: [{name: Web, queue: web, identity: ann}]")
	open.goesOn()

	f.ann.Finish(parley.EndRequest{Handle: open.initiator})
	f.hq.Finish(parley.EndRequest{Handle: open.target})
	f.Settle()
	apply(t, f.hq, orders)
	order(f.ann, "waits for the join")
	f.Settle()
	join(t, f.ann, f.hq)
	f.wait(1)
	f.hq.Expect("orders", "waits for the join")
}

func TestAChildThatWasOfflinePastItsCertificatesEndJoinsAgainAndLosesNothing(t *testing.T) {
	for _, rotatedMeanwhile := range []bool{false, true} {
		c := NewCluster(t, Memory)
		f := family{Cluster: c, t: t, hq: add(c, "hq", masterCatalog), ann: add(c, "ann", childCatalog)}
		Check(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{Name: "branch-7"}, false))
		open := f.converse()
		// The master stores this one, and its acknowledgement is lost.
		c.Unreachable[AddressOf("ann")] = true
		f.ann.Say(open.initiator, "1")
		c.Settle()
		c.Unreachable[AddressOf("hq")] = true
		f.ann.Say(open.initiator, "2")
		f.hq.Say(open.target, "price")
		rotate(t, c, f.hq)
		for range 8 {
			c.Advance(100 * day)
		}
		clear(c.Unreachable)
		f.ann.Say(open.initiator, "3")
		fresh := order(f.ann, "new")
		f.wait(2)
		waitsBecause(t, f.ann, fresh, "expired")
		var advice string
		for _, finding := range Must(f.ann.Status(AsAdmin(t), parley.StatusOptions{}))(t).Findings {
			advice += finding.Fix
		}
		Contains(t, advice, "run parley join")
		f.hq.Expect("orders", "1")

		if rotatedMeanwhile {
			rotate(t, c, f.ann)
			Refused(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{}, false), parley.ErrWrongState, 0, "--replace")
		}
		Check(t, joinWith(t, f.ann, f.hq, parley.CertificateRequest{}, rotatedMeanwhile))
		f.wait(2)
		got := map[string]string{}
		for _, message := range f.hq.Read("orders") {
			got[message.Handle] += string(message.Body())
			Equal(t, message.Sender, "branch-7")
		}
		Equal(t, [2]any{len(got), got[open.target]}, [2]any{2, "23"})
		f.ann.Expect("web", "price")
		open.goesOn()
	}
}

func TestAMemberNeverGetsTheRightsOfACallerOfTheSameName(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for _, caller := range []string{
		"users: [{name: %s, tokens: ['" + digest + "']}]",
		"users: [{name: %s, principals: ['arn:aws:iam::111122223333:role/shop']}]",
		"users: [{name: %s}]\nqueues: [{name: jobs, activation: {function: f, user: %[1]s}}]",
	} {
		f := familyOn(t, NewCluster(t, Memory))
		apply(t, f.ann, "routes: [{name: p, service: Payroll, address: 'http://hq.test'}]\nbindings: [{name: p, service: Payroll, user: hq}]")
		apply(t, f.hq, "users: [{name: ann}]\ngrants: [{name: g, user: ann, rights: [send], service: Payroll}]")
		ask := func() {
			f.ann.Open(parley.BeginRequest{From: "Web", To: "Payroll", Messages: Texts("raise")})
			f.Settle()
		}
		ask()
		f.hq.Expect("orders", "raise")

		apply(t, f.hq, caller, "ann")
		apply(t, f.hq, "services: [{name: Payroll, queue: orders, contracts: [DEFAULT], send: [ann]}]")
		ask()
		f.hq.Expect("orders")
		Contains(t, f.ann.Expect("web", "error -8494")[0].Error.Description, "caller of the API")
		join(t, f.ann, f.hq)
		f.stillServes(f.ann)

		other := add(f.Cluster, "other", masterCatalog, keysOf("carl"))
		apply(t, other, caller, "bert")
		Refused(t, joinWith(t, f.bert, other, parley.CertificateRequest{}, true), parley.ErrWrongState, 0, "calls the master's API")
	}
}

func TestAWriterWithoutReadLearnsNoValueFromACondition(t *testing.T) {
	n := openOffice(t)
	apply(t, n, "grants: [{name: w, user: nobody, rights: [write], table: salaries}]")
	commit := func(user, text string) error {
		return ErrorOf(n.Commit(as(t, user), parley.CommitRequest{Ops: ops(t, "["+text+"]")}, ""))
	}
	Check(t, commit("nobody", `{"put": {"table": "salaries", "item": {"id": "1", "pin": 42}, "if": "absent"}}`))
	for _, guess := range []string{"41", "42"} {
		condition := `"if": {"equals": {"pin": ` + guess + `}}`
		forbidden(t, commit("nobody", `{"delete": {"table": "salaries", "key": {"id": "1"}, `+condition+`}}`), "if.equals", "right read")
		forbidden(t, commit("nobody", `{"put": {"table": "salaries", "item": {"id": "1"}, `+condition+`}}`), "if.equals", "right read")
	}
	Check(t, commit("boss", `{"delete": {"table": "salaries", "key": {"id": "1"}, "if": {"equals": {"pin": 42}}}}`))
}
