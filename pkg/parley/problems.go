package parley

import (
	"context"
	"time"
)

// ProblemRequest tells the instance of trouble that only a client can see, such as a relay or a source of changes.
// Status shows it until it is cleared. A report replaces the earlier one with the same Source and Code.
type ProblemRequest struct {
	// Source names what has the problem.
	Source string `json:"source"`
	// Code becomes the finding's code. It has lower-case letters, digits and underscores.
	Code string `json:"code"`
	// Queue decides the rights: reporting needs receive on it, and seeing needs status. Without it both need admin.
	Queue string `json:"queue,omitempty"`
	// Level is LevelError, the default, or LevelWarning.
	Level Level `json:"level,omitempty"`
	// Message and Fix are cut to 2,000 bytes. Keep bodies and secrets out of them.
	Message string `json:"message,omitempty"`
	Fix     string `json:"fix,omitempty"`
	// AfterSeconds hides the problem for that long, up to a day. A client that renews such a report shows only once it has stopped.
	AfterSeconds float64 `json:"after_seconds,omitempty"`
	// Clear removes the problem, if there is one. It needs only Source and Code.
	Clear bool `json:"clear,omitempty"`
}

// ProblemResult says whether the call changed anything.
type ProblemResult struct {
	Changed bool `json:"changed"`
}

// Problem is a reported problem that has not been cleared.
type Problem struct {
	Source  string `json:"source"`
	Code    string `json:"code"`
	Queue   string `json:"queue,omitempty"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Since is when it was first reported.
	Since time.Time `json:"since"`
}

// ReportProblem reports or clears a problem. Repeating a call writes nothing.
func (c *Client) ReportProblem(ctx context.Context, request ProblemRequest) (ProblemResult, error) {
	return post[ProblemResult](ctx, c, "/v1/problems", request)
}
