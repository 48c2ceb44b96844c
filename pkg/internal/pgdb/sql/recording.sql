-- The functions that fill the outbox and the log.

CREATE OR REPLACE FUNCTION parley.trigger_argument(arguments bytea) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT convert_from(substr(arguments, 1, greatest(position(decode('00', 'hex') IN arguments) - 1, 0)), current_setting('server_encoding'))
$$;

-- Whether a trigger fires for every row change, or for every truncate, provided that it is enabled.
CREATE OR REPLACE FUNCTION parley.is_sound(function oid, type smallint, columns int2vector, conditional boolean, deferred boolean)
    RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT function = to_regproc('parley.record_change')::oid AND type IN (29, 32) AND columns::text = '' AND NOT conditional AND NOT deferred
$$;

-- A partition can have a trigger of its own besides its parent's. The first records the change, under the rules of all.
-- The result is null for the others.
CREATE OR REPLACE FUNCTION parley.partition_treatments(target oid, firing name, treatments jsonb) RETURNS jsonb
    LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    other record;
BEGIN
    -- Most have only the trigger that is firing. An older view of the catalog may lack the copy of a parent's.
    IF current_setting('transaction_isolation') = 'read committed' THEN
        PERFORM FROM pg_trigger
        WHERE tgrelid = target AND tgtype = 29 AND tgname <> firing AND tgfoid = 'parley.record_change'::regproc::oid;
        IF NOT FOUND THEN
            RETURN treatments;
        END IF;
    END IF;
    FOR other IN
        SELECT tgargs, tgnargs > 0 AS has_rules,
            tgrelid = target AND tgname < firing
            AND tgenabled::text IN ('A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R' ELSE 'O' END)
            AND parley.is_sound(tgfoid, tgtype, tgattr, tgqual IS NOT NULL, tgdeferrable)
            AND (xmax = 0 OR current_setting('transaction_isolation') = 'read committed') AS has_recorded
        FROM pg_trigger
        WHERE tgrelid = ANY (ARRAY(SELECT pg_partition_ancestors(target)::oid)) AND tgname <> firing AND tgtype = 29
            AND tgfoid = 'parley.record_change'::regproc::oid
    LOOP
        IF other.has_recorded THEN
            RETURN NULL;
        ELSIF other.has_rules THEN
            treatments := parley.treatments(target, parley.trigger_argument(other.tgargs)::jsonb, treatments);
        END IF;
    END LOOP;
    RETURN treatments;
END $$;

-- The settings make an image the same whatever the writing session has set.
-- The trigger has an argument if the table has rules or the database has casts to json. Unlike a table of rules,
-- an argument is current even in a transaction that began before it was set.
CREATE OR REPLACE FUNCTION parley.record_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres'
    SET extra_float_digits = 3 SET bytea_output = 'hex' AS $$
DECLARE
    op text;
    before text;
    after text;
    argument jsonb;
    treatments jsonb;
    plain boolean;
BEGIN
    -- Each expression is prepared anew in every transaction, so a plain table leaves this block after as few as possible.
    -- The insert stays outside the inner blocks, where it would take a transaction id of its own for each row.
    <<images>>
    BEGIN
        IF TG_NARGS = 0 AND pg_partition_root(TG_RELID) IS NULL THEN
            BEGIN
                before := row_to_json(OLD)::text;
                after := row_to_json(NEW)::text;
                EXIT images;
            EXCEPTION WHEN OTHERS THEN
                NULL;
            END;
        END IF;
        op := lower(TG_OP COLLATE "C");
        treatments := '{}';
        IF TG_LEVEL = 'ROW' THEN
            BEGIN
                IF TG_NARGS > 0 THEN
                    argument := TG_ARGV[0];
                    treatments := parley.treatments(TG_RELID, argument);
                END IF;
                IF pg_partition_root(TG_RELID) IS NOT NULL THEN
                    treatments := parley.partition_treatments(TG_RELID, TG_NAME, treatments);
                    IF treatments IS NULL THEN
                        RETURN NULL;
                    END IF;
                END IF;
                plain := true;
                IF argument ? 'casts' THEN
                    plain := (SELECT bool_and(xmax = 0 AND (atttypid < 16384 OR NOT parley.has_cast(atttypid)))
                        FROM pg_attribute WHERE attrelid = TG_RELID AND attnum > 0);
                END IF;
                IF plain THEN
                    BEGIN
                        before := row_to_json(OLD);
                        after := row_to_json(NEW);
                    EXCEPTION WHEN OTHERS THEN
                        plain := false;
                    END;
                END IF;
                IF plain IS NOT TRUE THEN
                    EXECUTE format('SELECT CASE WHEN $3 <> ''insert'' THEN %s END, CASE WHEN $3 <> ''delete'' THEN %s END',
                        parley.image_sql(TG_RELID, '$1'), parley.image_sql(TG_RELID, '$2')) INTO before, after USING OLD, NEW, op;
                END IF;
                IF treatments <> '{}' THEN
                    before := parley.conceal(before, treatments);
                    after := parley.conceal(after, treatments);
                END IF;
            EXCEPTION WHEN OTHERS THEN
                -- The error's text can quote a value, so only its code is kept.
                before := NULL;
                after := json_build_object('from', statement_timestamp(), 'to', clock_timestamp(),
                    'cause', format('the image of a row could not be made for its %s (SQLSTATE %s)', op, SQLSTATE));
                op := 'gap';
            END;
        END IF;
        -- A new partition has no trigger for truncates until the next look, so its parent records them.
        IF TG_LEVEL = 'STATEMENT' THEN
            IF (SELECT relkind = 'p' FROM pg_class WHERE oid = TG_RELID) THEN
                INSERT INTO parley.outbox (op, schema_name, table_name, relation, actor, reason, role_name, application, client)
                SELECT op, nspname, relname, c.oid, current_setting('parley.actor', true), current_setting('parley.reason', true),
                    current_setting('role'), current_setting('application_name'), inet_client_addr()
                FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = relnamespace
                WHERE inhparent = TG_RELID AND relkind = 'r'
                    AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = TG_NAME);
                RETURN NULL;
            END IF;
        END IF;
    END;
    INSERT INTO parley.outbox (op, schema_name, table_name, before, after, relation, actor, reason, role_name, application, client)
    VALUES (coalesce(op, lower(TG_OP COLLATE "C")), TG_TABLE_SCHEMA, TG_TABLE_NAME, before, after, TG_RELID,
        current_setting('parley.actor', true), current_setting('parley.reason', true), current_setting('role'),
        current_setting('application_name'), inet_client_addr());
    -- The result is ignored, and a variable is cheaper than NULL.
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION parley.key_of(target oid) RETURNS jsonb LANGUAGE sql STABLE AS $$
    SELECT jsonb_agg(attname ORDER BY place)
    FROM (SELECT indkey, indnkeyatts FROM pg_index WHERE indrelid = target AND (indisprimary OR indisreplident)
        ORDER BY indisprimary DESC LIMIT 1) chosen
    CROSS JOIN unnest(indkey) WITH ORDINALITY part (number, place)
    JOIN pg_attribute ON attrelid = target AND attnum = number WHERE place <= indnkeyatts
$$;

-- A capture of format 1 reads the format only as it starts. One that is still running would prune without a receipt.
CREATE OR REPLACE FUNCTION parley.stop_old_capture() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('parley.capturing', true) IS DISTINCT FROM 'on' AND (current_query() = 'SELECT parley.number_outbox($1)'
        OR strpos(current_query(), 'DELETE FROM parley.log WHERE lane = $1 AND position < $2') > 0) THEN
        RAISE 'the schema parley now has format version 2 and this build reads version 1; upgrade Parley';
    END IF;
END $$;

-- Moves committed changes to the log. Two writers of one row take their ids in turn, so ids keep each row's order.
-- A row may be older than its table's key, so keys has today's columns and then the earlier ones.
CREATE OR REPLACE FUNCTION parley.number_outbox(most bigint) RETURNS bigint LANGUAGE plpgsql
    SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    numbered bigint;
    last bigint;
    at timestamptz;
    capturing text := current_setting('parley.capturing', true);
BEGIN
    PERFORM parley.stop_old_capture();
    IF (SELECT id FROM parley.outbox WHERE lane = 'changes' ORDER BY id LIMIT 1) IS NULL THEN
        RETURN 0;
    END IF;
    LOCK TABLE parley.capture IN EXCLUSIVE MODE;
    PERFORM set_config('parley.capturing', 'on', true);
    last := parley.last_position('changes');
    at := clock_timestamp();
    WITH moved AS (
        DELETE FROM parley.outbox WHERE ctid = ANY (ARRAY(SELECT ctid FROM parley.outbox WHERE lane = 'changes' ORDER BY id LIMIT most))
        RETURNING *
    ), relations AS MATERIALIZED (
        SELECT relation, known IS NULL AS unseen,
            CASE WHEN key IS NULL OR key = known -> 0 THEN known ELSE jsonb_build_array(key) || coalesce(known, '[]') END AS keys
        FROM (SELECT DISTINCT relation FROM moved WHERE relation IS NOT NULL) r
        CROSS JOIN parley.key_of(relation) key
        LEFT JOIN LATERAL (SELECT coalesce(state -> 'keys', '[]') AS known FROM parley.tables t
            WHERE t.relation = r.relation ORDER BY id DESC LIMIT 1) seen ON true
    ), noted AS (
        INSERT INTO parley.unseen
        SELECT DISTINCT ON (relation) relation, schema_name, table_name, made_at FROM moved
        WHERE relation = ANY (ARRAY(SELECT relation FROM relations WHERE unseen)) ORDER BY relation, id
        ON CONFLICT DO NOTHING
    )
    INSERT INTO parley.log (position, numbered_at, id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at,
        relation, actor, reason, role_name, application, client, keys)
    SELECT last + row_number() OVER (ORDER BY m.id), at, m.id, m.lane, op, schema_name, table_name,
        before, after, envelope, user_name, xid, made_at, m.relation, actor, reason, role_name, application, client, keys
    FROM moved m LEFT JOIN relations r ON r.relation = m.relation;
    GET DIAGNOSTICS numbered = ROW_COUNT;
    PERFORM set_config('parley.capturing', coalesce(capturing, ''), true);
    RETURN numbered;
END $$;

CREATE OR REPLACE FUNCTION parley.last_position(of_lane text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN greatest(0, (SELECT max(position) FROM parley.log WHERE lane = of_lane),
        (SELECT skip_to FROM parley.progress WHERE single AND of_lane = 'changes'));
END $$;

-- Runs in a repeatable-read transaction that holds the right to number. The changes that its view includes
-- are numbered before the snapshot, and all others after it.
CREATE OR REPLACE FUNCTION parley.take_snapshot(target regclass) RETURNS bigint LANGUAGE plpgsql
    SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'postgres'
    SET extra_float_digits = 3 SET bytea_output = 'hex' SET row_security = off AS $$
DECLARE
    taken bigint;
    rules jsonb;
    treatments jsonb := '{}';
    image text := 'row_to_json(whole.*)::text';
BEGIN
    INSERT INTO parley.snapshots VALUES (target) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    WHILE parley.number_outbox(10000) > 0 LOOP
    END LOOP;
    FOR rules IN
        SELECT state -> 'rules' FROM parley.tables
        WHERE (relation = target OR relation IN (SELECT pg_partition_ancestors(target))) AND state -> 'dropped' IS NULL
    LOOP
        treatments := parley.treatments(target, rules, treatments);
    END LOOP;
    IF parley.has_cast((SELECT reltype FROM pg_class WHERE oid = target)) THEN
        image := parley.image_sql(target, 'whole.*');
    END IF;
    IF treatments <> '{}' THEN
        image := format('parley.conceal(%s, $4)', image);
    END IF;
    EXECUTE format($insert$
        INSERT INTO parley.log (position, numbered_at, id, lane, op, schema_name, table_name, after, user_name, xid, made_at, relation, keys)
        SELECT $2 + row_number() OVER (), $3, 0, 'changes', images.op,
            (SELECT nspname FROM pg_namespace WHERE oid = (SELECT relnamespace FROM pg_class WHERE oid = $1)),
            (SELECT relname FROM pg_class WHERE oid = $1), images.image, session_user, txid_current(), $3, $1, $5
        FROM (SELECT 'begin_snapshot', NULL UNION ALL SELECT 'snapshot', %s FROM ONLY %s whole) images (op, image)
        $insert$, image, target)
    USING target::oid, parley.last_position('changes'), clock_timestamp(), treatments, jsonb_build_array(parley.key_of(target));
    GET DIAGNOSTICS taken = ROW_COUNT;
    RETURN taken - 1;
END $$;

-- Notes a statement by hand that may touch changes which the master does not have yet.
CREATE OR REPLACE FUNCTION parley.note_edit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    since timestamptz;
BEGIN
    PERFORM parley.stop_old_capture();
    IF TG_TABLE_NAME = 'outbox' THEN
        -- A row that commits in a moment is still within the statement's reach.
        SELECT least(min(made_at), now(), (SELECT (state ->> 'settled')::timestamptz FROM parley.coverage)) INTO since
        FROM parley.outbox WHERE lane = 'changes';
    ELSE
        SELECT min(made_at) INTO since FROM parley.log WHERE lane = 'changes' AND position > (SELECT stored FROM parley.progress);
    END IF;
    INSERT INTO parley.doubts (since, cause)
    SELECT since, format('%s ran %s on parley.%s', session_user, TG_OP, TG_TABLE_NAME) WHERE since IS NOT NULL;
    RETURN NULL;
END $$;
