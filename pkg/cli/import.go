package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/files/catalogfile"
	"github.com/parleymq/parley/pkg/internal/files/tsql"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

func importCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "import FILE|DIRECTORY...",
		Short: "Convert the Service Broker objects of T-SQL scripts to a YAML catalog",
		Long: `Convert the Service Broker objects of T-SQL scripts to a YAML catalog. It needs no instance.
Several files, or the .sql files under a directory, make one catalog, in any order; - reads standard input.
What is skipped or needs a decision is listed by line, and the decisions also head the YAML as comments.`,
		Example:           "  parley import setup.sql > catalog.yaml\n  parley import Sales/ Stock/ --var Environment=live > catalog.yaml",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"sql"}, cobra.ShellCompDirectiveFilterFileExt),
	}
	scripts := addScriptFlags(command)
	command.RunE = scripts.convert
	command.Flags().Bool("json", false, "print the catalog as one JSON object")
	return command
}

// scriptFlags stand for what sqlcmd takes on its command line.
type scriptFlags struct {
	database  string
	variables []string
}

func addScriptFlags(command *cobra.Command) *scriptFlags {
	flags := &scriptFlags{}
	command.Flags().StringVar(&flags.database, "database", "", "the `NAME` of the database that T-SQL scripts start in, before any USE")
	command.Flags().StringArrayVar(&flags.variables, "var", nil, "`NAME=VALUE` for $(NAME) in T-SQL scripts; may be repeated")
	return flags
}

func (f *scriptFlags) convert(command *cobra.Command, paths []string) error {
	file, notes, err := f.importAll(command, paths, catalog.BuiltIn())
	if err != nil {
		return err
	}
	fresh, err := catalog.Load(catalog.BuiltIn())
	if err == nil {
		_, _, err = fresh.Apply(file.Document, parley.ApplyOptions{}, time.Now())
	}
	if err != nil {
		return file.Explain(err)
	}
	document, err := file.JSON()
	if err != nil {
		return err
	}
	out := outputOf(command)
	if out.json {
		return out.object(document)
	}
	for _, note := range notes {
		if note.Kind != tsql.Decide {
			continue
		}
		if err := out.line("# %s:%d: %s", note.File, note.Line, note.Message); err != nil {
			return err
		}
	}
	return catalogfile.WriteYAML(out.stdout, document)
}

// read imports on top of the instance's catalog, whose objects the scripts may alter.
func (f *scriptFlags) read(ctx context.Context, run invocation) (*catalogfile.File, error) {
	text, err := run.client.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	var existing catalog.Document
	if err := json.Unmarshal(text, &existing); err != nil {
		return nil, fmt.Errorf("read the instance's catalog: %w", err)
	}
	file, _, err := f.importAll(run.command, run.args, existing)
	return file, err
}

// importAll lists the notes on stderr.
func (f *scriptFlags) importAll(command *cobra.Command, paths []string, existing catalog.Document) (*catalogfile.File, []tsql.Note, error) {
	project := tsql.Project{Database: f.database, Variables: map[string]string{}, InputName: "standard input"}
	for _, path := range paths {
		if path == "-" {
			project.Input = command.InOrStdin()
		} else {
			project.Paths = append(project.Paths, path)
		}
	}
	for _, assignment := range f.variables {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok || name == "" {
			return nil, nil, usagef("--var takes NAME=VALUE, not %q", assignment)
		}
		project.Variables[name] = value
	}
	file, notes, err := tsql.Import(project, existing)
	remarks := outputOf(command)
	remarks.stdout = remarks.stderr
	for _, note := range notes {
		if err := remarks.result(note, "%s:%d: %s: %s", note.File, note.Line, note.Kind, note.Message); err != nil {
			return nil, nil, err
		}
	}
	return file, notes, err
}
