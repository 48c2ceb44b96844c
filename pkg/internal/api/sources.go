package api

import (
	"context"

	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

// addSources shows the process's sources to a caller who sees the status of every queue.
func (i Instance) addSources(ctx context.Context, status *parley.Status) error {
	if i.Sources == nil {
		return nil
	}
	if sees, err := i.Sees(ctx); err != nil || sees != "all" {
		return err
	}
	isAdmin := i.Permit(ctx, catalog.RightAdmin, "") == nil
	found := advice.Findings(status.Findings)
	for _, source := range i.Sources() {
		// A database's or a parser's complaint can quote a row.
		if !isAdmin && source.Error != "" {
			source.Error = "an admin can see why"
		}
		if source.State == parley.SourceFailing {
			found.Add(parley.LevelError, "source_failing", "source %q has been failing for %s: %s",
				source.Name, advice.Age(status.Time.Sub(source.Since)), source.Error).
				Fix("mend the cause; the source keeps trying by itself, but a change of its configuration takes a restart")
		}
		status.Sources = append(status.Sources, source)
	}
	status.Findings = found
	return nil
}
