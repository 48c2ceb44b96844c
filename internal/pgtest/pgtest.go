// Package pgtest runs a real PostgreSQL server for a test.
package pgtest

import (
	"context"
	"os/exec"
	"regexp"
	"testing"

	"github.com/jackc/pgx/v5"

	. "github.com/parleymq/parley/internal/check"
)

// Server is a Cluster that stops when its test ends.
type Server struct {
	*Cluster
	t testing.TB
}

// Start creates and runs a server, with settings such as "fsync=off".
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	SkipIfShort(t, "it needs PostgreSQL")
	cluster := Must(StartCluster(t.Context(), settings...))(t)
	t.Cleanup(func() { Check(t, cluster.Remove()) })
	return &Server{cluster, t}
}

// Restart runs the server after Crash, and returns once it takes connections.
func (s *Server) Restart() {
	s.t.Helper()
	Check(s.t, s.run(s.t.Context()))
}

// Create makes a database and returns its DSN.
func (s *Server) Create(t testing.TB, database string) string {
	t.Helper()
	db := Connect(t, s.DSN("postgres"))
	db.Do("CREATE DATABASE " + pgx.Identifier{database}.Sanitize())
	return s.DSN(database)
}

// Dump returns the SQL that recreates a database. Run it on a connection of its own, since it clears the search path.
func (s *Server) Dump(t testing.TB, dsn string, args ...string) string {
	t.Helper()
	dump := Must(s.command("pg_dump", append(args, "--inserts", "--dbname", dsn)...).Output())(t)
	// Only psql understands these lines.
	return regexp.MustCompile(`(?m)^\\(un)?restrict .*$`).ReplaceAllString(string(dump), "")
}

// Pgbench prepares a run of pgbench.
func (s *Server) Pgbench(dsn string, args ...string) *exec.Cmd {
	return s.command("pgbench", append(args, dsn)...)
}

// DB is a connection whose errors stop the test.
type DB struct {
	*pgx.Conn
	t testing.TB
}

// Connect opens a connection for the rest of the test.
func Connect(t testing.TB, dsn string) DB {
	t.Helper()
	db, err := pgx.Connect(t.Context(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close(context.Background()) }) // the server may be gone
	return DB{db, t}
}

// Do runs statements.
func (db DB) Do(sql string, args ...any) {
	db.t.Helper()
	if _, err := db.Exec(db.t.Context(), sql, args...); err != nil {
		db.t.Fatalf("%.200s: %v", sql, err)
	}
}

// Texts returns a query's only column, which must be text. It is nil for no rows.
func (db DB) Texts(sql string, args ...any) []string {
	db.t.Helper()
	rows, _ := db.Query(db.t.Context(), sql, args...) // the error comes with the rows
	texts, err := pgx.AppendRows([]string(nil), rows, pgx.RowTo[string])
	if err != nil {
		db.t.Fatalf("%.200s: %v", sql, err)
	}
	return texts
}
