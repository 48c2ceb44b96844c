package cli

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/console"
	"github.com/parleymq/parley/pkg/internal/homes/embedded"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

func consoleCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "console",
		Short: "Serve the web console for any instance, on this machine",
		Long: `Serve the web console for any instance, on this machine, until interrupted.
It calls the instance with your credentials, for whoever has the link that it prints.
parley serve has the same console at its own URL.`,
		Example: "  parley console --stack parley-master",
	}
	listen := command.Flags().String("listen", "127.0.0.1:0", "the loopback `ADDRESS` to listen on; port 0 picks a free one")
	return clientCommand(command, func(ctx context.Context, run invocation) error {
		if host, _, err := net.SplitHostPort(*listen); err != nil || !embedded.IsLoopback(host) {
			return usagef("--listen must be a loopback address with a port, such as 127.0.0.1:8080; from elsewhere use an SSH tunnel")
		}
		instance := console.Remote{Client: run.client}
		if err := console.Reach(ctx, instance); err != nil {
			return err
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *listen)
		if err != nil {
			return err
		}
		defer listener.Close()
		token := rand.Text()
		link := "http://" + listener.Addr().String() + console.PagesPath + "#token=" + token
		if err := run.result(map[string]string{"url": link}, "%s", link); err != nil {
			return err
		}
		handler := api.RefuseForeignPages(requireLink(token, api.LimitMemory(console.Handler(instance, http.NotFoundHandler()))))
		return embedded.ServeUntilDone(ctx, &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}, listener)
	})
}

// requireLink keeps this machine's other users from borrowing the operator's credentials.
func requireLink(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hasToken := subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
		if strings.HasPrefix(r.URL.Path, console.CallsPath) && !hasToken {
			api.WriteError(w, refuse.With(parley.ErrUnauthenticated, "open the link that parley console printed"))
			return
		}
		next.ServeHTTP(w, r)
	})
}
