// Package cli is the parley command.
package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/kit/build"
)

// Run runs one command line and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "parley",
		Short:         "Dialogs between services: each message exactly once and in order",
		Version:       build.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addGroup(root, "Set up:",
		serveCommand(),
		applyCommand(),
		catalogCommand(),
		importCommand(),
		secretCommand(),
	)
	addGroup(root, "Secure:", joinCommand(), leaveCommand(), certCommand(), tokenCommand())
	addGroup(root, "Hold dialogs:",
		beginCommand(), sendCommand(), receiveCommand(), commitCommand(), rollbackCommand(), extendCommand(), endCommand(),
	)
	addGroup(root, "Audit and connect databases:", auditCommand(), postgresCommand())
	addGroup(root, "Inspect and repair:",
		healthCommand(), peekCommand(), dialogsCommand(), groupsCommand(), queuesCommand(), transmissionCommand(),
		eventsCommand(), itemsCommand(), retryCommand(), skipCommand(),
	)
	addGroup(root, "Find faults and recover:",
		statusCommand(),
		consoleCommand(),
		diagnoseCommand(),
		whyCommand(),
		traceCommand(),
		problemCommand(),
		endDialogsCommand(),
		deadLettersCommand(),
		backupCommand(),
		restoreCommand(),
		recoverCommand(),
	)
	root.AddCommand(versionCommand())
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetContext(ctx)
	if command, err := execute(root); err != nil {
		return reportFailure(command, args, err)
	}
	return 0
}

// addGroup adds commands that the help lists under a title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}
