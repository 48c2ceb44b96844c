package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/tools"
)

// Cluster is a server with a data directory of its own. It listens on loopback and trusts every local user.
type Cluster struct {
	bin, data string
	port      int
	owner     *syscall.Credential
	process   *exec.Cmd
	settings  []string
}

// StartCluster is Start for a program that is no test. Follow it with Remove.
func StartCluster(ctx context.Context, settings ...string) (*Cluster, error) {
	program, err := tools.PostgreSQL.Path()
	if err != nil {
		return nil, err
	}
	// A test's own directories are closed to other users.
	directory, err := os.MkdirTemp("", "parley-postgres-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{bin: filepath.Dir(program), data: filepath.Join(directory, "data"), settings: settings}
	if err = c.create(); err == nil {
		err = c.run(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Remove())
	}
	return c, nil
}

func (c *Cluster) create() (err error) {
	if os.Geteuid() == 0 {
		if err := c.dropRoot(filepath.Dir(c.data)); err != nil {
			return err
		}
	}
	initdb := c.command("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C", c.data)
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	c.port, err = freePort()
	return err
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// dropRoot arranges for the server to run as nobody, since it refuses to run as root.
func (c *Cluster) dropRoot(directory string) error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	c.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	if err := errors.Join(uidErr, gidErr, os.Chown(directory, uid, gid)); err != nil {
		return err
	}
	if err := c.command("postgres", "--version").Run(); err != nil {
		return fmt.Errorf("the user nobody cannot run PostgreSQL; open its directory to that user: %w", err)
	}
	return nil
}

func (c *Cluster) command(program string, args ...string) *exec.Cmd {
	return c.commandAt(filepath.Join(c.bin, program), args...)
}

func (c *Cluster) commandAt(path string, args ...string) *exec.Cmd {
	command := exec.Command(path, args...)
	command.Dir, command.Env = filepath.Dir(c.data), []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	command.SysProcAttr = &syscall.SysProcAttr{Credential: c.owner}
	return command
}

// run returns once the server takes connections.
func (c *Cluster) run(ctx context.Context) error {
	args := []string{"-D", c.data, "-h", "127.0.0.1", "-p", strconv.Itoa(c.port), "-k", ""}
	for _, setting := range c.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.Create(c.data + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	process := c.command("postgres", args...)
	process.Stderr = log
	if err := process.Start(); err != nil {
		return err
	}
	c.process = process
	for start := time.Now(); time.Since(start) < check.Patience; time.Sleep(20 * time.Millisecond) {
		if err = reach(ctx, c.DSN("postgres")); err == nil {
			return nil
		}
	}
	text, _ := os.ReadFile(log.Name()) // it only adds to the report
	return fmt.Errorf("PostgreSQL does not start: %w\n%s", err, text)
}

func reach(ctx context.Context, dsn string) error {
	db, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	return db.Close(ctx)
}

// Crash stops the server without a checkpoint.
func (c *Cluster) Crash() {
	if c.process != nil {
		_ = c.process.Process.Signal(syscall.SIGQUIT) // it may have ended already
		_ = c.process.Wait()
		c.process = nil
	}
}

// Remove stops the server and deletes its data.
func (c *Cluster) Remove() error {
	c.Crash()
	return os.RemoveAll(filepath.Dir(c.data))
}

// DSN reaches a database as the superuser.
func (c *Cluster) DSN(database string) string { return dsnAt(c.port, database) }

func dsnAt(port int, database string) string {
	return fmt.Sprintf("host=127.0.0.1 port=%d user=postgres dbname=%s sslmode=disable", port, database)
}
