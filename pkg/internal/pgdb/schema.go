package pgdb

import (
	"context"
	"embed"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

//go:embed sql
var scripts embed.FS

const (
	// Format is the version of the schema that this build reads.
	Format = 2
	// InstallLock keeps two processes from installing at once. The number spells "parley".
	InstallLock = `SELECT pg_advisory_xact_lock(x'7061726c6579'::bigint)`
	// AsOwner gives new objects to the role whose rights the triggers have, whoever connects.
	AsOwner = `SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class WHERE oid = 'parley.capture'::regclass`

	isInstalled = `EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'parley' AND tablename = 'capture')`
)

func script(name string) string {
	text, err := scripts.ReadFile("sql/" + name + ".sql")
	if err != nil {
		panic(err) // the files are embedded
	}
	return string(text)
}

// Recording is the SQL that creates or replaces the functions which recording changes depends on. Replacing one keeps its grants.
func Recording() string { return script("images") + script("recording") }

// Guards is the SQL that creates or replaces the triggers on the outbox and the log.
func Guards() string { return script("guards") }

var definition = regexp.MustCompile(`CREATE (?:OR REPLACE )?FUNCTION parley\.(\w+)`)

// FunctionsOf is the condition on pg_proc that selects the functions which a script defines.
func FunctionsOf(sql string) string {
	var names []string
	for _, match := range definition.FindAllStringSubmatch(sql, -1) {
		names = append(names, match[1])
	}
	return fmt.Sprintf(`pronamespace = 'parley'::regnamespace AND proname = ANY ('{%s}')`, strings.Join(names, ","))
}

// DropFunctions is the SQL that drops the functions which a script defines.
func DropFunctions(sql string) string {
	return `DO $$ BEGIN
		EXECUTE (SELECT coalesce('DROP FUNCTION ' || string_agg(oid::regprocedure::text, ', '), '')
			FROM pg_proc WHERE ` + FunctionsOf(sql) + `);
	END $$`
}

// Private is a script that also keeps the functions which it adds from the public.
func Private(sql string) string {
	const ours = `FROM pg_proc WHERE pronamespace = 'parley'::regnamespace`
	return `SELECT set_config('parley.functions', ARRAY(SELECT oid ` + ours + `)::text, true);
` + sql + `
DO $$ DECLARE made regprocedure; BEGIN
    FOR made IN SELECT oid ` + ours + ` AND oid <> ALL (current_setting('parley.functions')::oid[]) LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', made);
    END LOOP;
END $$;
`
}

// InstallScript is one statement that brings any database to today's format, and leaves one alone that has it.
// The first capture or relay gives a new schema its source.
func InstallScript(relaySQL string) string {
	return fmt.Sprintf(`-- Installs or upgrades the schema parley, to format %[1]d. Running it again changes nothing.
DO $parley$
DECLARE
    installed integer := 0;
    role_before text := current_setting('role');
    path_before text := current_setting('search_path');
BEGIN
EXECUTE $step$%[2]s$step$;
IF %[3]s THEN
    EXECUTE 'SELECT format FROM parley.capture' INTO STRICT installed;
END IF;
IF installed > %[1]d THEN
    RAISE 'the schema parley has format version %% and this build reads version %[1]d; upgrade Parley', installed;
ELSIF installed = %[1]d THEN
    RETURN;
END IF;
PERFORM set_config('search_path', 'pg_catalog, pg_temp', true);

IF installed = 0 THEN EXECUTE $step$
%[4]s
INSERT INTO parley.capture (source, broker) VALUES ('', '');
$step$; END IF;

EXECUTE $step$
%[5]s;
%[6]s
%[7]s
%[8]s$step$;
PERFORM set_config('role', role_before, true), set_config('search_path', path_before, true);
END $parley$;
`, Format, InstallLock, isInstalled, script("format-1"), AsOwner, script("format-2"), Private(Recording()+relaySQL), Guards())
}

// InstalledFormat is 0 for a database without the schema.
func InstalledFormat(ctx context.Context, db *pgx.Conn) (format int, err error) {
	var installed bool
	if err = db.QueryRow(ctx, `SELECT `+isInstalled).Scan(&installed); err == nil && installed {
		err = db.QueryRow(ctx, `SELECT format FROM parley.capture`).Scan(&format)
	}
	return format, err
}

// CheckFormat refuses a schema of any format but this build's.
func CheckFormat(format int) error {
	if format == Format {
		return nil
	}
	return fmt.Errorf("the schema parley has format version %d and this build reads version %d; upgrade Parley", format, Format)
}
