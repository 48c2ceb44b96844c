package pgtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/tools"
)

// Pooler runs PgBouncer in a mode for the rest of the test, and returns the DSN of a database through it.
// All clients share one connection to the server, so each meets what the others leave behind.
func (s *Server) Pooler(t testing.TB, mode, database string) string {
	t.Helper()
	port := Must(freePort())(t)
	file := filepath.Join(filepath.Dir(s.data), fmt.Sprintf("pgbouncer-%d.ini", port))
	Check(t, os.WriteFile(file, fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%d user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = %s
default_pool_size = 1
`, s.port, port, mode), 0o644))
	process := s.commandAt(Must(tools.PgBouncer())(t), file)
	Check(t, process.Start())
	t.Cleanup(func() {
		_ = process.Process.Kill() // it may have ended already
		_ = process.Wait()
	})
	dsn := dsnAt(port, database)
	Await(t, "PgBouncer to start", func() (string, bool) {
		err := reach(t.Context(), dsn)
		return fmt.Sprint(err), err == nil
	})
	return dsn
}
