package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/files/catalogfile"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

func applyCommand() *cobra.Command {
	var options parley.ApplyOptions
	command := &cobra.Command{
		Use:   "apply FILE|DIRECTORY...",
		Short: "Create or update what a catalog file defines, all or nothing",
		Long: "Create or update what a catalog file defines, all or nothing.\n" +
			"FILE is YAML, JSON or a T-SQL script (.sql); - reads YAML from standard input.\n" +
			"Several scripts, or the .sql files under a directory, make one catalog, in any order.",
		Example: `  parley apply catalog.yaml
  parley apply catalog.yaml --prune --dry-run
  parley apply setup.sql
  parley apply Sales/ --var Environment=live`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"yaml", "yml", "json", "sql"}, cobra.ShellCompDirectiveFilterFileExt),
	}
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "check the file and list the changes, but make none")
	command.Flags().BoolVar(&options.Prune, "prune", false, "also drop the objects that the file leaves out")
	scripts := addScriptFlags(command)
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		read := readCatalog
		switch other := slices.IndexFunc(run.args, func(path string) bool { return !isScript(path) }); {
		case other < 0 && options.Prune:
			return usagef("--prune would also drop what the script skips; convert it with parley import, and apply the YAML")
		case other < 0:
			read = scripts.read
		case len(run.args) > 1:
			return usagef("%s is no .sql file or directory; apply a YAML or JSON catalog by itself", run.args[other])
		case scripts.database != "" || scripts.variables != nil:
			return usagef("--database and --var are for T-SQL scripts")
		}
		file, err := read(ctx, run)
		if err != nil {
			return err
		}
		result, err := applyFile(ctx, run.client, file, options)
		if err != nil {
			return file.Explain(err)
		}
		return printChanges(run.output, result, options)
	})
}

func isScript(path string) bool {
	info, err := os.Stat(path)
	return strings.EqualFold(filepath.Ext(path), ".sql") || err == nil && info.IsDir()
}

func applyFile(ctx context.Context, to *parley.Client, file *catalogfile.File, options parley.ApplyOptions) (parley.ApplyResult, error) {
	document, err := file.JSON()
	if err != nil {
		return parley.ApplyResult{}, err
	}
	result, err := to.ApplyCatalog(ctx, document, options)
	queues := file.Document.Queues
	if !errors.Is(err, parley.ErrMalformed) || !slices.ContainsFunc(queues, func(queue catalog.Queue) bool { return queue.Database != "" }) {
		return result, err
	}
	// The first release does not know a queue's database.
	for i := range queues {
		queues[i].Database = ""
	}
	return applyFile(ctx, to, file, options)
}

func readCatalog(_ context.Context, run invocation) (*catalogfile.File, error) {
	if run.args[0] == "-" {
		return catalogfile.ReadFrom("standard input", run.command.InOrStdin())
	}
	return catalogfile.Read(run.args[0])
}

func printChanges(out output, result parley.ApplyResult, options parley.ApplyOptions) error {
	if out.json {
		return out.object(result)
	}
	for _, change := range result.Changes {
		if err := out.line("%s %s %s", change.Action, change.Kind, change.Name); err != nil {
			return err
		}
	}
	switch changes := counted(len(result.Changes), "change"); {
	case len(result.Changes) == 0:
		return out.line("nothing to change; the catalog is at version %d", result.Version)
	case options.DryRun:
		return out.line("dry run: %s would be made", changes)
	default:
		return out.line("%s made; the catalog is at version %d", changes, result.Version)
	}
}
