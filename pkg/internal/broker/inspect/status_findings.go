package inspect

import (
	"cmp"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/kit/plural"
	"github.com/parleymq/parley/pkg/internal/rules/access"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/parley"
)

// lossesShownFor is how long status keeps pointing at an event that tells of a loss.
const lossesShownFor = time.Hour

func (s *survey) addFindings() error {
	var found advice.Findings
	var err error
	if s.status.Stopped, err = s.checkStop(&found); err != nil {
		return err
	}
	if access.OpenToAll(s.Ctx, s.Catalog) {
		found.Add(parley.LevelWarning, "stack_open", "whoever has execute-api:Invoke on this stack's API is an admin").
			Fix("list your applications' roles among the catalog's users, and deploy with AdminPrincipals=%s", access.CallerOf(s.Ctx).Name())
	}
	for _, queue := range s.status.Queues {
		if err := s.checkQueue(&found, queue); err != nil {
			return err
		}
	}
	s.checkProblems(&found)
	s.checkIdleKeyed(&found)
	for _, backlog := range s.status.Transmission {
		s.checkBacklog(&found, backlog)
	}
	for _, run := range s.abandoned {
		code, what := "dialogs_leaked", "that it has not ended"
		if run.state == parley.StateStartedOutbound {
			code, what = "dialogs_unused", "that it has never used"
		}
		found.Add(parley.LevelWarning, code, "service %q has %s in state %s %s, the oldest for %s",
			run.service, plural.Of(run.overdue, "dialog"), run.state, what, s.age(txn.TimeOf(run.oldest))).
			Fix("have the service end every dialog; for these, run parley end-dialogs --service %s --state %s --older-than %s --dry-run",
				advice.Word(run.service), run.state, s.leak)
	}
	err = cmp.Or(s.checkCertificates(&found), s.checkEvents(&found))
	s.status.Findings = found.Sorted()
	return err
}

func (t *tx) age(since time.Time) string { return advice.Age(txn.TimeOf(t.Now).Sub(since)) }

func noteQueueOff(found *advice.Findings, queue catalog.Queue) {
	if queue.Status == catalog.Off {
		found.Add(parley.LevelError, "queue_off", "queue %q is turned off in the catalog, so nothing can be received from it", queue.Name).
			Fix("set the queue's status to on, and run parley apply")
		return
	}
	found.Add(parley.LevelError, "queue_disabled", "queue %q has turned itself off because a group keeps failing", queue.Name).
		Fix("mend the reader, then run parley retry %s --all", advice.Word(queue.Name))
}

func readerAdvice(queue catalog.Queue) string {
	switch {
	case queue.Activation == nil:
		return "start a reader, such as parley receive " + advice.Word(queue.Name) + ", or give the queue an activation"
	case queue.Activation.Readers() == 0:
		return "its activation is off or has max_readers 0; change that and run parley apply"
	case queue.Activation.IsProcedure():
		return "start parley postgres relay DSN --source " + advice.Word(queue.Activation.Source) + ", or see its log if it is running"
	}
	return "its handler should be running; parley events --queue " + advice.Word(queue.Name) + " shows failures to call it"
}

func (s *survey) checkBacklog(found *advice.Findings, backlog parley.Backlog) {
	late := !backlog.OldestAt.IsZero() && txn.TimeOf(s.Now).Sub(backlog.OldestAt) > s.wait
	if !backlog.Stuck && !late {
		return
	}
	level, since := parley.LevelWarning, ""
	if late {
		level, since = parley.LevelError, " for up to "+s.age(backlog.OldestAt)
	}
	found.Add(level, "transmission_stuck", "%s from %q to %q, with %s, waiting%s: %s", plural.Of(backlog.Dialogs, "dialog"),
		backlog.Service, backlog.FarService, plural.Of(backlog.Messages, "message"), since, backlog.Reason).
		Fix("parley why %s", backlog.Handle)
}

// checkEvents points at the recent events that nothing else in the status shows.
func (s *survey) checkEvents(found *advice.Findings) error {
	since := txn.TimeOf(s.Now).Add(-lossesShownFor).Format(time.RFC3339)
	page, err := s.inspector.Events(s.Ctx, parley.Filter{Since: since, Limit: limits.MessagesPerCall / 4})
	s.status.Truncated = s.status.Truncated || page.NextPage != ""
	for _, kind := range []string{
		parley.EventDiscarded, parley.EventLateError, parley.EventDialogError, parley.EventUndeliverable,
		parley.EventUnacknowledged, parley.EventActivationFailed, parley.EventRenewalFailed,
	} {
		count, example := int64(0), ""
		for _, event := range page.Items {
			if event.Kind == kind {
				count, example = count+1, event.Message
			}
		}
		if count > 0 {
			found.Add(parley.LevelWarning, "recent_"+kind, "%s in the last hour, such as: %s", plural.Of(count, kind+" event"), example).
				Fix("parley events --kind %s --since %s", kind, since)
		}
	}
	return err
}

func (t *tx) checkStop(found *advice.Findings) (*parley.Stop, error) {
	current, err := t.DB.CurrentStop(t.Ctx)
	if current == nil {
		return nil, err
	}
	found.Add(parley.LevelError, "instance_stopped", "the instance is stopped because %s", current.Cause).Fix(txn.RecoverAdvice)
	described := &parley.Stop{
		Cause: current.Cause, Since: txn.TimeOf(current.Since), Checked: current.Checked, Damaged: current.Damaged, CheckDone: current.CheckDone,
	}
	if t.Permit(catalog.RightAdmin, "") == nil {
		described.Damage = current.Damage
	}
	for _, damage := range described.Damage {
		found.Add(parley.LevelError, "restore_damaged", "%s", damage).
			Fix("restore a whole backup, or let parley recover fail the dialog and record the loss")
	}
	found.Add(parley.LevelWarning, "restore_undoes_revocations",
		"members, certificates, tokens and grants are as the backup had them, so whatever was revoked since is let in again").
		Fix("before parley recover, repeat each later parley cert revoke, and apply the present catalog")
	if !current.CheckDone {
		found.Add(parley.LevelInfo, "restore_checking", "the consistency check has examined %d dialogs and groups so far", current.Checked)
	} else if current.Damaged == 0 {
		found.Add(parley.LevelInfo, "restore_consistent", "all %d dialogs and groups are consistent", current.Checked)
	}
	return described, nil
}

// checkCertificates warns of each identity whose longest-lived certificate is about to expire, or has.
func (s *survey) checkCertificates(found *advice.Findings) error {
	if s.Permit(catalog.RightAdmin, "") != nil {
		return nil
	}
	all, err := s.trustView().DescribeOwnAndTrusted()
	for i, certificate := range all {
		outlived := false
		for j, other := range all {
			sameLine := other.Identity == certificate.Identity && other.Role == certificate.Role && other.Issuer == certificate.Issuer
			outlived = outlived || i != j && sameLine && other.Status != parley.CertificatePending && other.ExpiresAt.After(certificate.ExpiresAt)
		}
		if !outlived {
			noteExpiry(found, certificate)
		}
	}
	return err
}

func noteExpiry(found *advice.Findings, certificate parley.Certificate) {
	if certificate.Status == parley.CertificateExpiring || certificate.Status == parley.CertificateExpired {
		fix := "on its holder run parley cert rotate, pin the new certificate on its peers, then run parley cert rotate --activate"
		if certificate.Issuer != "" {
			fix = "a member renews by itself until then; afterwards run parley join on it, which loses nothing. " +
				"For an outside authority, have it sign parley cert request"
		}
		found.Add(parley.LevelWarning, "certificate_"+certificate.Status, "the certificate of %q is valid until %s",
			certificate.Identity, clockTime(certificate.ExpiresAt.UnixNano())).
			Fix("%s", fix)
	}
}
