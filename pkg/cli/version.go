package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/kit/build"
)

func versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "version", Short: "Print the version of this program", Example: "  parley version", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			about := map[string]string{"version": build.Version(), "go": runtime.Version()}
			return outputOf(command).result(about, "parley %s, built with %s", about["version"], about["go"])
		},
	}
	command.Flags().Bool("json", false, "print one JSON object")
	return command
}
