package tools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

const (
	duckDBVersion        = "1.5.1"
	psycopgVersion       = "3.2"
	motoVersion          = "5.1.22"
	nfpmVersion          = "v2.48.0"
	lambdaRuntimeVersion = "v0.0.0-20261030222936-bef5c4ba774d"
)

// Python is an interpreter that has moto, cfn-lint, the SAM translator and mypy.
var Python = Tool{Name: "moto-" + motoVersion, Program: "bin/python", Fill: func(directory string) error {
	// These have the same names on conda-forge and PyPI.
	others := []string{"flask", "flask-cors", "cfn-lint", "aws-sam-translator", "mypy"}
	return pythonWith(directory, append(others, "moto="+motoVersion), append(others, "moto[server]=="+motoVersion))
}}

// Psycopg is an interpreter that has the PostgreSQL driver psycopg.
var Psycopg = Tool{Name: "psycopg-" + psycopgVersion, Program: "bin/python", Fill: func(directory string) error {
	return pythonWith(directory, []string{"psycopg=" + psycopgVersion}, []string{"psycopg[binary]==" + psycopgVersion + ".*"})
}}

func pythonWith(directory string, fromConda, fromPyPI []string) error {
	condaErr := fromCondaForge(directory, append([]string{"python=3.12"}, fromConda...)...)
	if condaErr == nil {
		return nil
	}
	err := run(exec.Command("python3", "-m", "venv", "--clear", directory))
	if err == nil {
		err = run(exec.Command(filepath.Join(directory, "bin", "python"), append([]string{"-m", "pip", "install", "--quiet"}, fromPyPI...)...))
	}
	if err != nil {
		return fmt.Errorf("it takes micromamba, or Python 3.11 or later with venv: %w", errors.Join(condaErr, err))
	}
	return nil
}

// KMS is the emulator in internal/emulator/localkms, built from the repository's root. Change its name whenever that changes.
var KMS = Tool{Name: "local-kms-2a5e92d09ab6-1", Program: "localkms", Fill: func(directory string) error {
	source := filepath.Join("internal", "emulator", "localkms")
	return run(exec.Command("go", "build", "-C", source, "-buildvcs=false", "-o", filepath.Join(directory, "localkms"), "."))
}}

// LambdaRuntime is AWS's Lambda Runtime Interface Emulator.
var LambdaRuntime = Tool{Name: "lambda-rie-" + lambdaRuntimeVersion, Program: "aws-lambda-rie", Fill: func(directory string) error {
	return fromGoModule(directory, "github.com/aws/aws-lambda-runtime-interface-emulator/cmd/aws-lambda-rie@"+lambdaRuntimeVersion)
}}

// NFPM builds the Debian package.
var NFPM = Tool{Name: "nfpm-" + nfpmVersion, Program: "nfpm", Fill: func(directory string) error {
	return fromGoModule(directory, "github.com/goreleaser/nfpm/v2/cmd/nfpm@"+nfpmVersion)
}}

// PostgreSQL is the server, with initdb and pgbench beside it. PARLEY_INSTALL_POSTGRES=1 passes over the machine's own.
var PostgreSQL = Tool{
	Name: "postgresql-18", Program: "bin/postgres", RefusesRoot: true,
	OnMachine: func() string {
		// Debian's layout. Capture needs version 13 or later.
		found, _ := filepath.Glob("/usr/lib/postgresql/1[3-9]/bin/postgres") // the pattern is valid
		if len(found) == 0 || os.Getenv("PARLEY_INSTALL_POSTGRES") != "" {
			return ""
		}
		return found[len(found)-1]
	},
	Fill: func(directory string) error {
		if err := fromCondaForge(directory, "postgresql=18"); err != nil {
			return fmt.Errorf("it takes micromamba, or Debian's postgresql package: %w", err)
		}
		return nil
	},
}

// DuckDB is its command line, which reads the audit's exports.
var DuckDB = Tool{
	Name: "duckdb-" + duckDBVersion, Program: "bin/duckdb",
	OnMachine: func() string {
		path, _ := exec.LookPath("duckdb") // empty if there is none
		return path
	},
	Fill: func(directory string) error {
		if err := fromCondaForge(directory, "duckdb-cli="+duckDBVersion); err != nil {
			return fmt.Errorf("it takes micromamba, or duckdb on the PATH: %w", err)
		}
		return nil
	},
}

// Chromium returns the path of the machine's browser. It is a system package, so the Makefile installs it.
func Chromium() (string, error) {
	const onMacOS = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
	for _, name := range []string{os.Getenv("PARLEY_CHROMIUM"), "chromium", "chromium-browser", "google-chrome", onMacOS} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no Chromium; install it, name it in PARLEY_CHROMIUM, or on Debian run make tools as root")
}

// PgBouncer returns the path of the machine's pooler, which is a system package too.
func PgBouncer() (string, error) {
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no pgbouncer; install it, or on Debian run make tools as root")
}

func fromGoModule(directory, program string) error {
	command := exec.Command("go", "install", program)
	command.Env = append(os.Environ(), "GOBIN="+directory, "CGO_ENABLED=0")
	return run(command)
}

func fromCondaForge(directory string, packages ...string) error {
	create := []string{"create", "--yes", "--quiet", "--prefix", directory, "--override-channels", "--channel", "conda-forge"}
	return run(exec.Command("micromamba", append(create, packages...)...))
}

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command.Args[0], err, output)
	}
	return nil
}
