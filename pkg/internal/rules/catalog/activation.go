package catalog

import (
	"cmp"
	"net/url"
	"time"

	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

// Activation starts a handler when a queue has messages. One of Function, URL, Builtin and Procedure is set.
type Activation struct {
	Function string `json:"function,omitempty"`
	URL      string `json:"url,omitempty"`
	// Builtin names a handler that ships with Parley, such as audit.
	Builtin string `json:"builtin,omitempty"`
	// Procedure is a PostgreSQL procedure. The relay of Source calls it, and the instance does not.
	Procedure string `json:"procedure,omitempty"`
	Source    string `json:"source,omitempty"`
	// MaxReaders defaults to 1.
	MaxReaders *int   `json:"max_readers,omitempty"`
	User       string `json:"user,omitempty"`
	Status     string `json:"status,omitempty"`
	// MaxMessages is the most that one call gets, 100 by default.
	MaxMessages    int `json:"max_messages,omitempty"`
	TimeoutSeconds int `json:"timeout_seconds,omitempty"`
}

const (
	maxReaders            = 32767
	defaultTimeoutSeconds = 300
	// maxTimeoutSeconds lets a call that starts late in a Lambda invocation of 15 minutes end within it.
	maxTimeoutSeconds = 780
)

// Timeout is how long one call of the handler may take.
func (a *Activation) Timeout() time.Duration {
	return time.Duration(cmp.Or(a.TimeoutSeconds, defaultTimeoutSeconds)) * time.Second
}

// Readers is how many handlers may run at once: 0 when the queue has no activation or it is off.
func (a *Activation) Readers() int {
	switch {
	case a == nil || a.Status == Off:
		return 0
	case a.MaxReaders == nil:
		return 1
	default:
		return *a.MaxReaders
	}
}

// IsProcedure reports whether the queue's handler is a procedure, which a relay runs.
func (a *Activation) IsProcedure() bool { return a != nil && a.Procedure != "" }

// CheckRelay refuses the relay of a source that does not run the queue's procedure. Source is empty for any other reader.
func (q Queue) CheckRelay(source string) error {
	if source == "" || q.Activation.IsProcedure() && q.Activation.Source == source {
		return nil
	}
	return refuse.With(parley.ErrWrongState, "source: queue %q has no procedure in source %s", q.Name, refuse.Quote(source))
}

func (a *Activation) check(at place) {
	targets := 0
	for _, target := range []string{a.Function, a.URL, a.Builtin, a.Procedure} {
		if target != "" {
			targets++
		}
	}
	if targets != 1 {
		at.problem("needs exactly one of function, url, builtin and procedure")
	}
	a.checkProcedure(at)
	if parsed, err := url.Parse(a.URL); a.URL != "" &&
		(err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
		at.field("url").problem("%q is not an http(s) URL", a.URL)
	}
	if a.MaxReaders != nil && (*a.MaxReaders < 0 || *a.MaxReaders > maxReaders) {
		at.field("max_readers").problem("must be from 0 to %d", maxReaders)
	}
	if a.MaxMessages < 0 || a.MaxMessages > limits.MessagesPerCall {
		at.field("max_messages").problem("must be from 1 to %d", limits.MessagesPerCall)
	}
	if a.TimeoutSeconds < 0 || a.TimeoutSeconds > maxTimeoutSeconds {
		at.field("timeout_seconds").problem("must be from 1 to %d", maxTimeoutSeconds)
	}
	at.field("status").oneOf(a.Status, On, Off)
}

func (a *Activation) checkProcedure(at place) {
	if !a.IsProcedure() {
		if a.Source != "" {
			at.field("source").problem("only a procedure has a source")
		}
		return
	}
	at.field("procedure").report(CheckName(a.Procedure, limits.FarNameChars))
	at.field("source").report(CheckName(a.Source, limits.NameChars))
	if a.User != "" {
		at.field("user").problem("a procedure's ops have the rights of its relay; give the relay a token of that user instead")
	}
}
