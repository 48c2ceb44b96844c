-- Query notifications.
--
-- A trigger notes every change of a watched table, whether or not a watch waits for it: a writer cannot see a watch that has
-- not committed. A watch keeps its caller's snapshot, and the relay fires it for any change that the snapshot does not include.

-- The table and its partitions. Unlike pg_partition_tree it takes no lock, which parley.has_read would take for a read.
CREATE FUNCTION parley.tree_of(target oid) RETURNS SETOF oid LANGUAGE sql STABLE AS $$
    WITH RECURSIVE tree (member) AS (SELECT target UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = member)
    SELECT member FROM tree
$$;

-- The SQL for the hash of a row's primary key, or null without one. A type's own hash is equal for equal values, however they are written.
CREATE FUNCTION parley.key_hash_sql(target oid, whole text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT 'hash_array_extended(ARRAY['
            || string_agg(format('hash_array_extended(ARRAY[%s.%I], 0)', whole, attname), ', ' ORDER BY attname) || '], 0)'
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) WHERE conrelid = target AND contype = 'p');
END $$;

CREATE FUNCTION parley.note_change() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    root oid := coalesce(pg_partition_root(TG_RELID), TG_RELID);
    hashing text := 'SELECT ' || parley.key_hash_sql(root, '($1)');
    before bigint;
    after bigint;
BEGIN
    BEGIN
        IF hashing IS NOT NULL AND TG_OP IN ('UPDATE', 'DELETE') THEN
            EXECUTE hashing INTO before USING OLD;
        END IF;
        IF hashing IS NOT NULL AND TG_OP IN ('UPDATE', 'INSERT') THEN
            EXECUTE hashing INTO after USING NEW;
        END IF;
    EXCEPTION WHEN undefined_function OR undefined_object THEN
        NULL; -- a key whose type has no hash can only be watched with its whole table
    END;
    INSERT INTO parley.changed (relation, key_hash, op) VALUES (root, coalesce(after, before), lower(TG_OP));
    IF before <> after THEN
        INSERT INTO parley.changed (relation, key_hash, op) VALUES (root, before, 'update');
    END IF;
    RETURN NULL;
END $$;

-- Differs after whatever changes rows unseen: a trigger that was off, a rewrite, a partition or column that came or went.
CREATE FUNCTION parley.shape_of(target oid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN encode(sha256(convert_to(concat(
        parley.key_hash_sql(target, ''),
        ARRAY(SELECT (attname, atttypid, atttypmod) FROM pg_attribute WHERE attrelid = target AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT (c.oid, relfilenode, relispartition,
                ARRAY(SELECT t.xmin::text FROM pg_trigger t
                    WHERE tgrelid = c.oid AND tgfoid = 'parley.note_change'::regproc ORDER BY tgname))
            FROM pg_class c WHERE c.oid = ANY (ARRAY(SELECT parley.tree_of(target))) ORDER BY c.oid)), 'UTF8')), 'hex');
END $$;

CREATE FUNCTION parley.check_watchable(target regclass) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    listed pg_class;
BEGIN
    SELECT * INTO listed FROM pg_class WHERE oid = target;
    IF NOT FOUND OR listed.relkind NOT IN ('r', 'p') OR listed.relpersistence = 't' OR listed.relnamespace = 'parley'::regnamespace THEN
        RAISE wrong_object_type
            USING MESSAGE = format('parley.watch: %s is not a table that can be watched', coalesce(target::text, 'null'));
    ELSIF listed.relispartition THEN
        RAISE wrong_object_type USING MESSAGE = format('parley.watch: %s is a partition; watch %s', target, pg_partition_root(target));
    ELSIF listed.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = target) THEN
        RAISE wrong_object_type
            USING MESSAGE = format('parley.watch: other tables inherit from %s, and their changes would be missed', target);
    ELSIF NOT pg_has_role(listed.relowner, 'USAGE') THEN
        RAISE insufficient_privilege
            USING MESSAGE = format('parley.watch: role %s, which owns the schema parley, cannot put triggers on %s',
            current_user, target), HINT = 'Make it a member of the role that owns the table.';
    END IF;
END $$;

-- Puts the triggers on a table, and returns since when they see every change. It returns null if it would have to wait for a writer.
CREATE FUNCTION parley.start_watching(target regclass) RETURNS timestamptz LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
DECLARE
    step text;
BEGIN
    PERFORM parley.check_watchable(target);
    FOR step IN
        SELECT format('CREATE TRIGGER %I AFTER %s ON %s FOR EACH %s EXECUTE FUNCTION parley.note_change()', name, events, target, unit)
        FROM (VALUES ('parley_watch', 'INSERT OR UPDATE OR DELETE', 'ROW'), ('parley_watch_truncate', 'TRUNCATE', 'STATEMENT'))
            v (name, events, unit)
        WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = target AND tgname = name AND tgfoid = 'parley.note_change'::regproc)
        UNION ALL
        -- PostgreSQL copies the trigger to a new partition with the rights of whoever adds that.
        SELECT format('GRANT EXECUTE ON FUNCTION parley.note_change TO %s', relowner::regrole) FROM pg_class
        WHERE oid = target AND relkind = 'p' AND NOT has_function_privilege(relowner, 'parley.note_change()', 'EXECUTE')
    LOOP
        EXECUTE step;
    END LOOP;
    FOR step IN
        SELECT format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', tgrelid::regclass, tgname) FROM pg_trigger
        WHERE tgrelid IN (SELECT parley.tree_of(target)) AND tgfoid = 'parley.note_change'::regproc AND tgenabled <> 'A'
    LOOP
        EXECUTE step;
    END LOOP;
    INSERT INTO parley.watched AS w VALUES (target, parley.shape_of(target), clock_timestamp())
    ON CONFLICT (relation) DO UPDATE SET shape = excluded.shape, since = excluded.since WHERE w.shape <> excluded.shape;
    RETURN (SELECT since FROM parley.watched WHERE relation = target);
EXCEPTION WHEN lock_not_available OR duplicate_object THEN
    RETURN NULL;
END $$;

-- Reads the key with the input functions of the columns' base types, so that no user's cast or constraint runs with the owner's rights.
CREATE FUNCTION parley.hash_key_of(target regclass, key jsonb) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE
    columns record;
    hashed bigint;
BEGIN
    WITH RECURSIVE typed (name, type, collated) AS (
        SELECT attname::text, atttypid, attcollation FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE conrelid = target AND contype = 'p'
        UNION ALL SELECT name, typbasetype, collated FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd'
    )
    SELECT array_agg(name) AS names, bool_and(typtype IN ('b', 'e') AND typcategory <> 'A') AS plain,
        bool_and(key ->> name IS NOT NULL) AS given,
        string_agg(format('%I %s', name, format_type(type, -1))
            || coalesce(' COLLATE ' || nullif(collated, 0)::regcollation, ''), ', ') AS list
    INTO columns FROM typed JOIN pg_type t ON t.oid = type WHERE typtype <> 'd';
    IF columns.plain IS NOT TRUE THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('parley.watch: %s has no primary key of plain columns; watch the whole table', target);
    ELSIF NOT columns.given OR key - columns.names <> '{}' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('parley.watch: a key of %s is a JSON object with exactly %s',
            target, array_to_string(columns.names, ', '));
    END IF;
    EXECUTE format('SELECT %s FROM jsonb_to_record($1) AS given (%s)', parley.key_hash_sql(target, 'given'), columns.list)
        INTO hashed USING key;
    RETURN hashed;
END $$;

CREATE FUNCTION parley.changes_of(target regclass, hash bigint) RETURNS SETOF parley.changed LANGUAGE sql STABLE AS $$
    SELECT * FROM parley.changed WHERE relation = target AND key_hash = hash
    UNION ALL SELECT * FROM parley.changed WHERE relation = target AND key_hash IS NULL AND hash IS NOT NULL
    UNION ALL SELECT * FROM parley.changed WHERE relation = target AND hash IS NULL
$$;

CREATE FUNCTION parley.has_read(target oid) RETURNS boolean LANGUAGE sql AS $$
    SELECT EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation IN (SELECT parley.tree_of(target))
        AND mode IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock'))
$$;

CREATE FUNCTION parley.watch(target regclass, service text, key jsonb DEFAULT NULL, timeout interval DEFAULT '5 days') RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller text := coalesce(nullif(current_setting('role'), 'none'), session_user);
    one_snapshot boolean := current_setting('transaction_isolation') IN ('repeatable read', 'serializable');
    hashed bigint;
    complete_since timestamptz;
    seen txid_snapshot;
    made uuid;
BEGIN
    IF NOT has_any_column_privilege(caller, target, 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = format('parley.watch: role %s may not read %s', caller, target);
    ELSIF timeout > '0' IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.watch: the timeout must be above 0';
    ELSIF NOT EXISTS (SELECT FROM parley.catalog WHERE service = ANY (services)) THEN
        PERFORM parley.refuse_unknown('watch', 'service', service);
    END IF;
    PERFORM parley.check_watchable(target);
    IF key IS NOT NULL THEN
        hashed := parley.hash_key_of(target, key);
    END IF;
    SELECT since INTO complete_since FROM parley.watched WHERE relation = target AND shape = parley.shape_of(target);
    IF complete_since < now() THEN
        NULL;
    ELSIF one_snapshot OR parley.has_read(target) THEN
        -- The caller's view is older than the triggers.
        complete_since := NULL;
    ELSE
        complete_since := coalesce(complete_since, parley.start_watching(target));
    END IF;
    seen := txid_current_snapshot();
    -- An earlier statement had an older snapshot than this one, though none from before the transaction.
    IF NOT one_snapshot AND EXISTS (
        SELECT FROM parley.changes_of(target, hashed) WHERE (seen_at IS NULL OR seen_at >= now()) AND xid <> txid_current()
    ) THEN
        complete_since := CASE WHEN NOT parley.has_read(target) THEN complete_since END;
    END IF;
    INSERT INTO parley.watches (relation, table_name, key, key_hash, service, expires_at, watched_since, snapshot)
    VALUES (target, target::text, key, hashed, service, clock_timestamp() + timeout, complete_since, seen) RETURNING id INTO made;
    RETURN made;
END $$;

-- The message goes the way of parley.send, so it is sent once.
CREATE FUNCTION parley.fire(watch uuid, source text, info text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH fired AS (DELETE FROM parley.watches WHERE id = watch RETURNING *)
    INSERT INTO parley.outbox (lane, op, envelope, after)
    SELECT 'messages', 'notify', jsonb_build_object('to', service, 'key', id), jsonb_build_object(
        'type', CASE info WHEN 'error' THEN 'subscribe' ELSE 'change' END, 'source', source, 'info', info, 'table', table_name, 'text', id)
        || CASE WHEN key IS NULL THEN '{}' ELSE jsonb_build_object('key', key) END
    FROM fired;
END $$;

-- Drops a table's triggers, and fires its watches.
CREATE FUNCTION parley.unwatch(target regclass) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = target) THEN
        EXECUTE format('DROP TRIGGER IF EXISTS parley_watch ON %1$s; DROP TRIGGER IF EXISTS parley_watch_truncate ON %1$s', target);
    END IF;
    DELETE FROM parley.watched WHERE relation = target;
    PERFORM parley.fire(id, 'object', 'drop') FROM parley.watches WHERE relation = target;
END $$;

-- Fires the watches of a table that has changed in a way that no trigger sees, and those that were set too early for the triggers.
CREATE FUNCTION parley.check_watched(target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    complete_since timestamptz;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = target) THEN
        PERFORM parley.unwatch(target);
        RETURN;
    END IF;
    SELECT since INTO complete_since FROM parley.watched WHERE relation = target AND shape = parley.shape_of(target);
    PERFORM parley.fire(id, 'object', 'alter') FROM parley.watches
    WHERE relation = target AND watched_since IS NOT NULL AND (complete_since IS NULL OR watched_since < complete_since);
    IF complete_since IS NULL AND EXISTS (SELECT FROM parley.watches WHERE relation = target) THEN
        BEGIN
            complete_since := parley.start_watching(target);
        EXCEPTION WHEN syntax_error_or_access_rule_violation THEN
            PERFORM parley.fire(id, 'object', 'error') FROM parley.watches WHERE relation = target;
        END;
    END IF;
    -- Not before the triggers are there, or the caller's next watch would fire at once too.
    PERFORM parley.fire(id, 'data', 'already_changed') FROM parley.watches
    WHERE relation = target AND watched_since IS NULL AND complete_since IS NOT NULL;
END $$;

-- With thorough it also checks every watched table, and prunes.
CREATE FUNCTION parley.fire_watches(thorough boolean) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fresh uuid[];
    due uuid[];
BEGIN
    LOCK TABLE parley.pruned IN EXCLUSIVE MODE;
    -- One statement takes both, so a watch and a change that commit meanwhile meet in the next round.
    WITH checked AS (UPDATE parley.watches SET checked = true WHERE NOT checked RETURNING id), seen AS (
        UPDATE parley.changed SET seen_at = clock_timestamp()
        WHERE serial = ANY (ARRAY(SELECT serial FROM parley.changed WHERE seen_at IS NULL LIMIT 10000)) RETURNING relation, key_hash
    )
    SELECT ARRAY(SELECT id FROM checked), ARRAY(
        SELECT id FROM parley.watches WHERE (relation, key_hash) IN (SELECT relation, key_hash FROM seen)
        UNION SELECT id FROM parley.watches WHERE key_hash IS NULL AND relation IN (SELECT relation FROM seen)
        UNION SELECT id FROM parley.watches WHERE relation IN (SELECT relation FROM seen WHERE key_hash IS NULL))
    INTO fresh, due;
    PERFORM parley.fire(w.id, 'data', first.op) FROM parley.watches w, LATERAL (
        SELECT op FROM parley.changes_of(w.relation, w.key_hash) c
        WHERE c.xid >= txid_snapshot_xmin(w.snapshot)
            AND CASE c.xid WHEN w.xid THEN c.serial > w.serial ELSE NOT txid_visible_in_snapshot(c.xid, w.snapshot) END
        ORDER BY c.serial LIMIT 1) first
    WHERE w.id = ANY (fresh || due);
    -- A transaction that stayed open for long may have missed a change that is pruned by now.
    PERFORM parley.fire(id, 'data', 'already_changed') FROM parley.watches JOIN parley.pruned USING (relation)
    WHERE id = ANY (fresh) AND seen_at >= began_at;
    PERFORM parley.check_watched(relation) FROM (
        SELECT relation FROM parley.watches WHERE id = ANY (fresh) AND watched_since IS NULL
        UNION SELECT relation FROM parley.watches WHERE thorough UNION SELECT relation FROM parley.watched WHERE thorough) tables;
    PERFORM parley.fire(id, 'timeout', 'expired') FROM parley.watches WHERE expires_at <= now();
    IF thorough THEN
        WITH old AS (DELETE FROM parley.changed WHERE seen_at < now() - interval '1 minute' RETURNING relation, seen_at)
        INSERT INTO parley.pruned SELECT relation, max(seen_at) FROM old GROUP BY relation
        ON CONFLICT (relation) DO UPDATE SET seen_at = excluded.seen_at;
    END IF;
END $$;
