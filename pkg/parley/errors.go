package parley

import (
	"errors"
	"fmt"
)

// Error is a refusal by the broker. Match it with errors.Is against the Err values,
// which compares codes only.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Number is Service Broker's error number, where it has one.
	Number  int      `json:"number,omitempty"`
	Details []Detail `json:"details,omitempty"`
}

// Detail is one of several causes of an Error. Path names a field of the request, such as services[1].queue.
type Detail struct {
	Path    string `json:"path,omitempty"`
	Message string `json:"message"`
}

func (e *Error) Error() string {
	switch {
	case e.Message == "":
		return e.Code
	case e.Number != 0:
		return fmt.Sprintf("%s (%s, %d)", e.Message, e.Code, e.Number)
	default:
		return fmt.Sprintf("%s (%s)", e.Message, e.Code)
	}
}

// Is reports whether target is an Error with the same code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

// IsTemporary reports whether the same call may succeed later: the instance is busy, unreachable or stopped,
// the queue is off, or another reader holds the group.
func IsTemporary(err error) bool {
	for _, temporary := range []error{ErrBusy, ErrUnavailable, ErrInstanceStopped, ErrQueueDisabled, ErrGroupLocked} {
		if errors.Is(err, temporary) {
			return true
		}
	}
	return false
}

// A refused call changes nothing. After ErrUnavailable or ErrInternal the call may have
// happened: repeat it with the same idempotency key to find out.
var (
	ErrMalformed           = &Error{Code: "malformed"}
	ErrUnauthenticated     = &Error{Code: "unauthenticated"}
	ErrForbidden           = &Error{Code: "forbidden"}
	ErrNotFound            = &Error{Code: "not_found"}
	ErrMethodNotAllowed    = &Error{Code: "method_not_allowed"}
	ErrLeaseLost           = &Error{Code: "lease_lost"}
	ErrGroupLocked         = &Error{Code: "group_locked"}
	ErrDialogEnded         = &Error{Code: "dialog_ended"}
	ErrConditionFailed     = &Error{Code: "condition_failed"}
	ErrQueueDisabled       = &Error{Code: "queue_disabled"}
	ErrWrongState          = &Error{Code: "wrong_state"}
	ErrUndelivered         = &Error{Code: "undelivered_messages"}
	ErrIdempotencyMismatch = &Error{Code: "idempotency_mismatch"}
	ErrWouldStrand         = &Error{Code: "would_strand"}
	ErrInstanceStopped     = &Error{Code: "instance_stopped"}
	ErrTooLarge            = &Error{Code: "too_large"}
	ErrContractViolation   = &Error{Code: "contract_violation"}
	ErrValidationFailed    = &Error{Code: "validation_failed"}
	ErrInvalidCatalog      = &Error{Code: "invalid_catalog"}
	ErrFrameRefused        = &Error{Code: "frame_refused"}
	ErrBusy                = &Error{Code: "busy"}
	ErrUnavailable         = &Error{Code: "unavailable"}
	ErrUnsupportedFormat   = &Error{Code: "unsupported_format"}
	ErrDamaged             = &Error{Code: "damaged"}
	ErrInternal            = &Error{Code: "internal"}
)
