-- The new columns have no defaults, so nothing is rewritten, and a writer that is inside the old trigger can finish.
LOCK TABLE parley.capture, parley.outbox, parley.log;
ALTER TABLE parley.outbox
    ADD relation regclass, ADD actor text, ADD reason text, ADD role_name text, ADD application text, ADD client inet;
ALTER TABLE parley.log
    ADD relation regclass, ADD actor text, ADD reason text, ADD role_name text, ADD application text, ADD client inet, ADD keys jsonb;

-- A publication of all tables refuses to update one that has no replica identity.
ALTER TABLE parley.capture REPLICA IDENTITY FULL, ALTER format SET DEFAULT 2;
UPDATE parley.capture SET format = 2;

-- One row: how far the master has got. Positions up to skip_to were used before the database was restored.
CREATE TABLE parley.progress (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    stored bigint NOT NULL DEFAULT 0,
    reshipped_for text NOT NULL DEFAULT '',
    skip_to bigint NOT NULL DEFAULT 0,
    restored_from timestamptz
);
INSERT INTO parley.progress DEFAULT VALUES;

-- One row: the database at the last look. Locking this table gives one session at a time the right to look.
CREATE TABLE parley.coverage (single boolean PRIMARY KEY DEFAULT true CHECK (single), state jsonb NOT NULL DEFAULT '{}');
INSERT INTO parley.coverage DEFAULT VALUES;

-- Each captured table at the last look. A regclass is dumped as a name, so it finds its table again after a restore.
CREATE TABLE parley.tables (
    id bigint PRIMARY KEY,
    relation regclass NOT NULL,
    state jsonb NOT NULL
);
CREATE INDEX ON parley.tables (relation);

-- What the next look records as a gap of the whole database.
CREATE TABLE parley.doubts (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), since timestamptz NOT NULL, cause text NOT NULL);

-- Tables that have recorded changes although no look has seen them.
CREATE TABLE parley.unseen (
    relation regclass PRIMARY KEY,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    since timestamptz NOT NULL
);

-- A crash empties this along with the user's unlogged tables.
CREATE UNLOGGED TABLE parley.uncrashed (single boolean PRIMARY KEY DEFAULT true);
INSERT INTO parley.uncrashed DEFAULT VALUES;

CREATE TABLE parley.hash_key (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    secret bit(512) NOT NULL DEFAULT
        ('x' || encode(sha512(uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())), 'hex'))::bit(512)
);
INSERT INTO parley.hash_key DEFAULT VALUES;

-- Default privileges must not open the key to anyone.
DO $$
DECLARE
    reader text;
BEGIN
    FOR reader IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) WHERE oid = 'parley.hash_key'::regclass AND grantee <> relowner
    LOOP
        EXECUTE 'REVOKE ALL ON parley.hash_key FROM ' || reader;
    END LOOP;
END $$;
