package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/broker/inspect/advice"
	"github.com/parleymq/parley/pkg/internal/homes/embedded"
	"github.com/parleymq/parley/pkg/parley"
)

func backupCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:               "backup FILE",
		Short:             "Save a consistent backup of a running embedded instance",
		Long:              "Save a consistent backup of a running embedded instance. It holds the instance's messages and private keys.",
		Example:           "  parley backup parley-$(date +%F).tar.gz",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}, func(ctx context.Context, in invocation) error {
		size, err := saveBackup(ctx, in.client, in.args[0])
		if err != nil {
			return err
		}
		return in.result(map[string]any{"file": in.args[0], "bytes": size}, "saved %s to %s", counted(size, "byte"), in.args[0])
	})
}

// saveBackup writes to a temporary file and verifies it first, so a failed backup never replaces a good one.
func saveBackup(ctx context.Context, client *parley.Client, path string) (int64, error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return 0, usagef("%s is not a plain file; name the file to write", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-")
	if err != nil {
		return 0, err
	}
	err = client.Backup(ctx, file)
	size, seekErr := file.Seek(0, io.SeekCurrent)
	if err == nil {
		err = errors.Join(seekErr, file.Sync(), embedded.VerifyBackup(io.NewSectionReader(file, 0, size)))
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return 0, errors.Join(err, os.Remove(file.Name()))
	}
	return size, nil
}

func restoreCommand() *cobra.Command {
	var data string
	command := &cobra.Command{
		Use:     "restore FILE",
		Short:   "Unpack a backup into a new data directory",
		Example: "  parley restore parley-2026-01-31.tar.gz --data /var/lib/parley-restored",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			if err := embedded.Restore(file, data); err != nil {
				return fmt.Errorf("restore %s: %w", args[0], err)
			}
			return outputOf(command).line("restored; run parley serve --data %s, then parley status, then parley recover",
				advice.Word(data))
		},
	}
	command.Flags().StringVar(&data, "data", "", "the new or empty `DIRECTORY` to fill")
	require(command, "data")
	return command
}

func recoverCommand() *cobra.Command {
	var resume, errorDialogs, newID bool
	command := clientCommand(&cobra.Command{
		Use:   "recover",
		Short: "Start an instance that has found itself restored or copied",
		Long: `Start an instance that has found itself restored or copied.
A restore undoes revocations: members, certificates, tokens and grants are as the backup had them.
So first repeat each later parley cert revoke, and apply the present catalog. Both work while the instance is stopped.`,
		Example: `  parley recover --resume
  parley recover --new-id`,
	}, func(ctx context.Context, in invocation) error {
		var request parley.RecoverRequest
		switch {
		case resume:
			request.Choice = parley.RecoveryResume
		case errorDialogs:
			request.Choice = parley.RecoveryErrorDialogs
		case newID:
			request.Choice = parley.RecoveryNewID
		default:
			return usagef("choose --resume, --error-dialogs or --new-id")
		}
		for {
			result, err := in.client.Recover(ctx, request)
			if err != nil {
				return err
			}
			if !result.More {
				in.remark("a restore undoes revocations: repeat each parley cert revoke, and each removal of a token or grant, made since the backup")
				return in.result(result, "running as broker %s; failed %s; parley status shows what turns out to be lost",
					result.Broker, counted(result.Failed, "dialog"))
			}
		}
	})
	flags := command.Flags()
	flags.BoolVar(&resume, "resume", false, "go on with every dialog; one that has lost anything fails. Only if the original is gone")
	flags.BoolVar(&errorDialogs, "error-dialogs", false, "fail every dialog, on both sides. Only if the original is gone")
	flags.BoolVar(&newID, "new-id", false, "take a new broker id, and fail every dialog on this side only")
	command.MarkFlagsMutuallyExclusive("resume", "error-dialogs", "new-id")
	return command
}
