// Command install installs the named tools where they are missing, and prints their paths. The Makefile runs it.
// It only looks for chromium and pgbouncer.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/parleymq/parley/internal/tools"
)

func main() {
	log.SetFlags(0)
	for _, name := range os.Args[1:] {
		path, err := provide(name)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}

func provide(name string) (string, error) {
	switch name {
	case "chromium":
		return tools.Chromium()
	case "pgbouncer":
		return tools.PgBouncer()
	}
	tool, ok := map[string]tools.Tool{
		"python": tools.Python, "kms": tools.KMS, "lambda": tools.LambdaRuntime, "postgres": tools.PostgreSQL, "duckdb": tools.DuckDB,
		"dynoxide": tools.Dynoxide, "openapi-typescript": tools.OpenAPITypeScript, "nfpm": tools.NFPM, "psycopg": tools.Psycopg,
	}[name]
	if !ok {
		return "", fmt.Errorf("no tool is named %q", name)
	}
	if err := tool.Install(); err != nil {
		return "", err
	}
	return tool.Path()
}
