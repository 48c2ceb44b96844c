package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/audit/export"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	"github.com/parleymq/parley/pkg/internal/ports/awsconfig"
	"github.com/parleymq/parley/pkg/internal/ports/folder"
	"github.com/parleymq/parley/pkg/internal/ports/folder/localfolder"
	"github.com/parleymq/parley/pkg/internal/ports/folder/s3folder"
)

func auditExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export --to DIR|s3://BUCKET/PREFIX",
		Short: "Copy the rows to files for Athena or DuckDB",
		Long: `Each run adds the rows that were stored since the last, by source and day. It is safe to kill, and to run twice at once.
parley audit verify --export checks the files without a master.`,
		Example: `  parley audit export --to audit-export
  parley audit export --to s3://acme-audit/parley --format jsonl`,
	}
	var options export.Options
	flags := command.Flags()
	to := flags.String("to", "", "the `PLACE` of the export: a directory, or s3://BUCKET/PREFIX")
	format := flags.String("format", "", "parquet or jsonl (default that of the earlier runs, or parquet)")
	flags.BoolVar(&options.SkipDamaged, "skip-damaged", false, "leave out for good the rows of a commit that is damaged, and go on")
	require(command, "to")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		if options.Format = export.Format(*format); *format != "" && options.Format.Check() != nil {
			return usagef("--format: %v", options.Format.Check())
		}
		target, err := openFolder(ctx, "to", *to)
		if err != nil {
			return err
		}
		if err := adoptIfAllowed(ctx, run); err != nil {
			return err
		}
		result, err := export.Run(ctx, run.client, target, options)
		if err == nil && len(result.Sources) == 0 {
			run.remark("the audit has no rows yet")
		}
		if printErr := printExport(run, result); err == nil {
			return cmp.Or(warnOfLosses(ctx, run), printErr)
		}
		return fmt.Errorf("export to %s: %w", *to, err)
	})
}

// warnOfLosses says what the master itself lacks, which the files cannot all show.
func warnOfLosses(ctx context.Context, run invocation) error {
	warnings, err := reading.Warnings(ctx, run.client, reading.Query{})
	for _, warning := range warnings {
		run.warn("%s", warning)
	}
	return err
}

func openFolder(ctx context.Context, flag, place string) (folder.Folder, error) {
	if !strings.HasPrefix(place, s3folder.Scheme) {
		if place == "" || strings.Contains(place, "://") {
			return nil, usagef("--%s: %q is neither a directory nor s3://BUCKET/PREFIX", flag, place)
		}
		return localfolder.Folder(place), nil
	}
	config, err := awsconfig.Load(ctx)
	if err != nil {
		return nil, err
	}
	if config.Region == "" {
		return nil, errors.New("no AWS region is set; put the bucket's in AWS_REGION")
	}
	return s3folder.New(config, place)
}

// printExport fails if the export lacks rows, except for those that had expired before it was begun.
func printExport(run invocation, result export.Result) (failure error) {
	for _, o := range result.Sources {
		if err := run.result(o, "%v: exported %s, up to row %d", o.Source, counted(o.Rows, "new row"), o.Through); err != nil {
			return err
		}
		warnOfBareRows(run, o.Source, o.Incomplete, o.Omitted)
		for _, absence := range o.Absent {
			if run.warn("%v: %v", o.Source, absence); !result.First || absence.Cause != export.Expired {
				failure = errReported
			}
		}
		if o.Stopped != "" {
			run.warn("%v has stopped: %s", o.Source, o.Stopped)
			failure = errReported
		}
	}
	return failure
}

func warnOfBareRows(run invocation, source export.Source, incomplete, omitted int64) {
	if incomplete > 0 {
		run.warn("%v: the master never had the whole images of %s; see the column incomplete", source, counted(incomplete, "row"))
	}
	if omitted > 0 {
		run.warn("%v: the images of %s are too large to export; see the column omitted_bytes", source, counted(omitted, "row"))
	}
}
