

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA parley;

CREATE FUNCTION parley.answer(batch jsonb) RETURNS jsonb
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    answer jsonb;
    consumed integer;
    checkpoint bigint;
BEGIN
    IF (batch ?& '{queue,group,checkpoint,dialogs}' AND batch -> 'messages' -> 0 ? 'id') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.answer: this is not a batch with messages',
            HINT = 'Pass the batch with all its fields. Only the bodies, headers and state may be left out.';
    ELSIF (batch ->> 'expires_at')::timestamptz < clock_timestamp() - interval '1 hour' THEN
        -- By now the inbox may have forgotten that another reader has handled these messages.
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'parley.answer: the batch''s lease ran out more than an hour ago',
            HINT = 'After extending a lease, put its new expires_at into the batch.';
    END IF;
    answer := parley.build_answer(batch);
    consumed := answer ->> 'consumed';
    checkpoint := answer ->> 'checkpoint';
    IF consumed = 0 THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'parley.answer: the batch''s first message has not been taken',
            HINT = 'Call parley.take for each message in turn, whatever its kind.';
    ELSIF consumed = jsonb_array_length(batch -> 'messages') THEN
        RETURN answer - '{consumed,checkpoint}'::text[];
    ELSIF EXISTS (
        -- Ops that did not fit go with the next batch, which might not come if their message is removed.
        SELECT FROM jsonb_array_elements(batch -> 'messages') m, parley.unapplied(batch) o
        WHERE o.number <= checkpoint AND parley.removes(o, m) AND EXISTS (
            SELECT FROM parley.ops later JOIN parley.inbox ON id = later.message
            WHERE id = m ->> 'id' AND later.number > checkpoint AND xid = txid_current())
    ) THEN
        RAISE program_limit_exceeded USING MESSAGE = 'parley.answer: the ops of these messages do not fit one commit',
            HINT = 'Take fewer messages in a transaction, or lower the queue''s max_messages.';
    END IF;
    RETURN answer - 'checkpoint';
END $$;

CREATE FUNCTION parley.begin_dialog(name text, to_service text, contract text DEFAULT 'DEFAULT'::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    taken parley.inbox := parley.current_message('begin_dialog');
BEGIN
    PERFORM parley.check_name('begin_dialog', name);
    IF parley.is_handle(name) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.begin_dialog: a name cannot be a UUID, which would be taken for a handle';
    ELSIF coalesce(length(to_service), 0) NOT BETWEEN 1 AND 256 OR to_service ~ '[\x01-\x1f\x7f-\x9f]' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.begin_dialog: a service has 1 to 256 characters and no control character';
    ELSIF NOT EXISTS (SELECT FROM parley.contracts c WHERE c.contract = begin_dialog.contract) THEN
        PERFORM parley.refuse_unknown('begin_dialog', 'contract', contract);
    END IF;
    PERFORM parley.record_op('begin_dialog', taken, 'begin', '@' || name, jsonb_build_object(
        'as', name, 'from', taken.service, 'to', to_service, 'contract', contract, 'encryption', (SELECT encryption FROM parley.catalog)));
END $$;

CREATE FUNCTION parley.body(message jsonb) RETURNS bytea
    LANGUAGE sql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT coalesce(decode(message ->> 'base64', 'base64'), convert_to(coalesce(message ->> 'text', (message -> 'json')::text, ''), 'UTF8'))
$$;

CREATE FUNCTION parley.build_answer(batch jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    ids text[] := parley.ids_of(batch);
    dialogs jsonb := (SELECT coalesce(jsonb_object_agg(name, dialog), '{}') FROM jsonb_array_elements(batch -> 'dialogs') dialog,
        unnest(ARRAY[dialog ->> 'handle', '@' || (dialog ->> 'name')]) name WHERE name IS NOT NULL);
    next record;
    resolved record;
    ops jsonb[] := '{}';
    touched text[] := '{}';
    bytes bigint := 0;
    kept integer := 0;
    checkpoint bigint := batch ->> 'checkpoint';
    consumed integer;
BEGIN
    PERFORM parley.commit_durably(), set_config('parley.message', '', true), parley.number_ops(batch);
    FOR next IN
        SELECT o, (SELECT xid = txid_current() FROM parley.inbox WHERE id = o.message) AS is_new,
            lead(message) OVER (ORDER BY number) IS DISTINCT FROM message AS is_last,
            -- A handler must consume something, so the batch's first message is in the answer whatever its size.
            number <= max(number) FILTER (WHERE message = ids[1]) OVER () AS is_needed
        FROM parley.unapplied(batch) o ORDER BY number
    LOOP
        resolved := parley.resolve_op(next.o, next.is_new, dialogs);
        dialogs := resolved.dialogs;
        ops := ops || resolved.op;
        bytes := bytes + (next.o).bytes;
        IF (next.o).kind = 'begin' OR (next.o).dialog <> ALL (touched) THEN
            touched := touched || (next.o).dialog;
        END IF;
        IF next.is_last AND (kept = 0 OR next.is_needed OR parley.fits(cardinality(ops), cardinality(touched), bytes)) THEN
            kept := cardinality(ops);
            checkpoint := (next.o).number;
        END IF;
    END LOOP;
    SELECT coalesce(min(place) - 1, cardinality(ids)) INTO consumed FROM unnest(ids) WITH ORDINALITY listed (id, place)
    WHERE (SELECT true FROM parley.inbox i WHERE i.id = listed.id) IS NULL
        OR kept < cardinality(ops) AND EXISTS (SELECT FROM parley.ops WHERE message = listed.id AND number > checkpoint);
    RETURN jsonb_build_object('consumed', consumed, 'checkpoint', checkpoint,
        'ops', CASE kept WHEN 0 THEN '[]' ELSE to_jsonb(ops[:kept] || jsonb_build_object('checkpoint', checkpoint)) END);
END $$;

CREATE FUNCTION parley.cancel_timer(name text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    taken parley.inbox := parley.current_message('cancel_timer');
BEGIN
    PERFORM parley.check_name('cancel_timer', name);
    PERFORM parley.record_op('cancel_timer', taken, 'timer', NULL, jsonb_build_object('name', name, 'cancel', true));
END $$;

CREATE FUNCTION parley.cast_types() RETURNS SETOF oid
    LANGUAGE sql STABLE
    AS $_$
    SELECT castsource FROM pg_cast c JOIN pg_proc f ON f.oid = c.castfunc
    WHERE c.oid >= 16384 AND casttarget = 'json'::regtype AND (f.prosrc, f.probin) IS DISTINCT FROM ('hstore_to_json', '$libdir/hstore')
$_$;

CREATE SEQUENCE parley.watch_order
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE parley.changed (
    serial bigint DEFAULT nextval('parley.watch_order'::regclass) NOT NULL,
    relation regclass NOT NULL,
    key_hash bigint,
    op text NOT NULL,
    xid bigint DEFAULT txid_current() NOT NULL,
    seen_at timestamp with time zone
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');

CREATE FUNCTION parley.changes_of(target regclass, hash bigint) RETURNS SETOF parley.changed
    LANGUAGE sql STABLE
    AS $$
    SELECT * FROM parley.changed WHERE relation = target AND key_hash = hash
    UNION ALL SELECT * FROM parley.changed WHERE relation = target AND key_hash IS NULL AND hash IS NOT NULL
    UNION ALL SELECT * FROM parley.changed WHERE relation = target AND hash IS NULL
$$;

CREATE FUNCTION parley.check_body(verb text, validation text, of_type text, form text, body bytea) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF body IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('parley.%s: the body cannot be null', verb);
    ELSIF length(body) > 4194304 THEN
        RAISE program_limit_exceeded USING MESSAGE = format('parley.%s: the body has %s bytes and the limit is 4194304', verb, length(body));
    ELSIF validation = 'empty' AND length(body) > 0 THEN
        RAISE check_violation USING MESSAGE = format('parley.%s: message type %s takes only an empty body', verb, to_json(of_type));
    ELSIF validation IN ('json', 'json_schema') AND form = 'text' THEN
        BEGIN
            PERFORM convert_from(body, 'UTF8')::json;
        EXCEPTION WHEN invalid_text_representation THEN
            RAISE check_violation USING MESSAGE = format('parley.%s: message type %s takes only JSON', verb, to_json(of_type));
        END;
    END IF;
END $$;

CREATE FUNCTION parley.check_name(verb text, name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF coalesce(octet_length(convert_to(name, 'UTF8')), 0) NOT BETWEEN 1 AND 64 OR name ~ '[\x01-\x1f\x7f-\x9f]' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('parley.%s: a name has 1 to 64 bytes and no control character', verb);
    END IF;
END $$;

CREATE FUNCTION parley.check_type(verb text, of_contract text, initiator boolean, of_type text) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    side text := CASE WHEN initiator THEN 'initiator' WHEN NOT initiator THEN 'target' END;
    listed record;
BEGIN
    SELECT *, sent_by IN ('any', coalesce(side, sent_by)) AS allowed INTO listed FROM parley.contracts
    WHERE message_type = of_type AND contract = coalesce(of_contract, contract) ORDER BY allowed DESC LIMIT 1;
    IF listed.allowed THEN
        RETURN listed.validation;
    ELSIF FOUND THEN
        RAISE check_violation USING MESSAGE = format('parley.%s: under contract %s only the %s sends %s, and this side is the %s',
            verb, to_json(listed.contract), listed.sent_by, to_json(of_type), side);
    ELSIF EXISTS (SELECT FROM parley.contracts WHERE contract = of_contract) THEN
        RAISE check_violation USING MESSAGE = format('parley.%s: message type %s is not part of contract %s',
            verb, coalesce(to_json(of_type), 'null'), to_json(of_contract));
    ELSIF of_contract IS NULL THEN
        PERFORM parley.refuse_unknown(verb, 'a contract with message type', of_type);
    END IF;
    PERFORM parley.refuse_unknown(verb, 'contract', of_contract);
END $$;

CREATE FUNCTION parley.check_watchable(target regclass) RETURNS void
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    listed pg_class;
BEGIN
    SELECT * INTO listed FROM pg_class WHERE oid = target;
    IF NOT FOUND OR listed.relkind NOT IN ('r', 'p') OR listed.relpersistence = 't' OR listed.relnamespace = 'parley'::regnamespace THEN
        RAISE wrong_object_type USING MESSAGE = format('parley.watch: %s is not a table that can be watched', coalesce(target::text, 'null'));
    ELSIF listed.relispartition THEN
        RAISE wrong_object_type USING MESSAGE = format('parley.watch: %s is a partition; watch %s', target, pg_partition_root(target));
    ELSIF listed.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = target) THEN
        RAISE wrong_object_type USING MESSAGE = format('parley.watch: other tables inherit from %s, and their changes would be missed', target);
    ELSIF NOT pg_has_role(listed.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('parley.watch: role %s, which owns the schema parley, cannot put triggers on %s',
            current_user, target), HINT = 'Make it a member of the role that owns the table.';
    END IF;
END $$;

CREATE FUNCTION parley.check_watched(target regclass) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION parley.column_name(target oid, number integer) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN has_column_privilege(target, number::smallint, 'SELECT') IS NOT NULL
        THEN (pg_identify_object_as_address('pg_class'::regclass, target, number)).object_names[3] END
$$;

CREATE FUNCTION parley.columns(target oid) RETURNS TABLE(number integer, name text)
    LANGUAGE sql STABLE
    AS $$
    SELECT n, parley.column_name(target, n)
    FROM generate_series(1, coalesce((SELECT relnatts FROM pg_class WHERE oid = target AND xmax = 0), 1600)) n
    WHERE parley.column_name(target, n) IS NOT NULL
$$;

CREATE FUNCTION parley.commit_durably() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

CREATE FUNCTION parley.conceal(image text, treatments jsonb, again boolean DEFAULT false) RETURNS text
    LANGUAGE plpgsql STABLE STRICT
    SET plan_cache_mode TO 'force_generic_plan'
    AS $_$
BEGIN
    RETURN (
        SELECT '{' || coalesce(string_agg(to_json(name)::text || ':' || CASE
            WHEN NOT treatments ? name OR value = 'null' OR again AND value ~ '^"hmac:[0-9a-f]{64}"$' THEN value
            ELSE parley.hash(value) END, ',' ORDER BY place), '') || '}'
        FROM parley.members(image) WHERE coalesce(treatments ->> name, 'hash') = 'hash');
END $_$;

CREATE FUNCTION parley.copy_catalog(document jsonb, digest text, encryption boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    LOCK TABLE parley.catalog IN EXCLUSIVE MODE;
    DELETE FROM parley.catalog;
    DELETE FROM parley.contracts;
    INSERT INTO parley.catalog VALUES (true, digest, encryption, ARRAY(SELECT jsonb_array_elements(document -> 'services') ->> 'name'));
    INSERT INTO parley.contracts
    SELECT contract ->> 'name', listed.key, listed.value, coalesce(type ->> 'validation', 'none')
    FROM jsonb_array_elements(document -> 'contracts') contract, jsonb_each_text(contract -> 'messages') listed
    LEFT JOIN jsonb_array_elements(document -> 'message_types') type ON type ->> 'name' = listed.key;
END $$;

CREATE TABLE parley.inbox (
    id text NOT NULL,
    kind text NOT NULL,
    service text NOT NULL,
    handle text,
    sequence bigint NOT NULL,
    enqueued_at timestamp with time zone NOT NULL,
    dialog text,
    contract text,
    initiator boolean NOT NULL,
    queue text,
    group_id text,
    xid bigint DEFAULT txid_current() NOT NULL,
    by_relay boolean NOT NULL,
    consumed boolean DEFAULT false NOT NULL,
    due_at timestamp with time zone DEFAULT (clock_timestamp() + '00:01:00'::interval) NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');

CREATE FUNCTION parley.current_message(verb text) RETURNS parley.inbox
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    taken parley.inbox;
BEGIN
    SELECT * INTO taken FROM parley.inbox WHERE id = current_setting('parley.message', true) AND xid = txid_current();
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('parley.%s: no message is being handled', verb),
            HINT = 'Call it in a queue''s procedure, or after parley.take has returned true and before parley.answer, in the same transaction.';
    END IF;
    RETURN taken;
END $$;

CREATE FUNCTION parley.dialog_named(verb text, taken parley.inbox, name text) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF name IS NULL AND taken.handle IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('parley.%s: a timer belongs to the group, and has no dialog', verb),
            HINT = 'Give a dialog''s name or handle to parley.send_on or parley.end_dialog.';
    ELSIF name IS NULL THEN
        RETURN taken.handle;
    ELSIF parley.is_handle(name) THEN
        RETURN name;
    END IF;
    PERFORM parley.check_name(verb, name);
    RETURN '@' || name;
END $$;

CREATE FUNCTION parley.end_dialog(name text DEFAULT NULL::text, error_code integer DEFAULT NULL::integer, description text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    taken parley.inbox := parley.current_message('end_dialog');
    fields jsonb := '{"if_open": true}';
BEGIN
    IF error_code > 0 AND length(description) BETWEEN 1 AND 3000 THEN
        fields := fields || jsonb_build_object('error', jsonb_build_object('code', error_code, 'description', description));
    ELSIF error_code IS NOT NULL OR description IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.end_dialog: an error has a code above 0 and a description of 1 to 3,000 characters';
    END IF;
    PERFORM parley.record_op('end_dialog', taken, 'end', parley.dialog_named('end_dialog', taken, name), fields);
END $$;

CREATE FUNCTION parley.end_key(from_service text, to_service text, key text, contract text DEFAULT 'DEFAULT'::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    IF EXISTS (SELECT FROM unnest(ARRAY[from_service, to_service, key, contract]) name WHERE coalesce(length(name), 0) NOT BETWEEN 1 AND 256) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.end_key: names and the key have 1 to 256 characters';
    END IF;
    PERFORM parley.enqueue('end', '', jsonb_build_object('from', from_service, 'to', to_service, 'key', key, 'contract', contract));
END $$;

CREATE FUNCTION parley.enqueue(form text, body text, envelope jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF body IS NULL OR EXISTS (SELECT FROM jsonb_each_text(envelope) WHERE coalesce(length(value), 0) NOT BETWEEN 1 AND 256) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.send: the body cannot be null, and names and the key have 1 to 256 characters';
    END IF;
    IF octet_length(body) > 4194304 THEN
        RAISE program_limit_exceeded USING MESSAGE = format('parley.send: the body has %s bytes and the limit is 4194304', octet_length(body));
    END IF;
    INSERT INTO parley.outbox (lane, op, after, envelope) VALUES ('messages', form, body, envelope);
END $$;

CREATE FUNCTION parley.fire(watch uuid, source text, info text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    WITH fired AS (DELETE FROM parley.watches WHERE id = watch RETURNING *)
    INSERT INTO parley.outbox (lane, op, envelope, after)
    SELECT 'messages', 'notify', jsonb_build_object('to', service, 'key', id), jsonb_build_object(
        'type', CASE info WHEN 'error' THEN 'subscribe' ELSE 'change' END, 'source', source, 'info', info, 'table', table_name, 'text', id)
        || CASE WHEN key IS NULL THEN '{}' ELSE jsonb_build_object('key', key) END
    FROM fired;
END $$;

CREATE FUNCTION parley.fire_watches(thorough boolean) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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

CREATE FUNCTION parley.fits(ops bigint, dialogs bigint, bytes bigint) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT ops < 1000 AND 5 * dialogs + 2 * (bytes / 524288) <= 75 AND bytes <= 5700000
$$;

CREATE FUNCTION parley.forget(ids text[]) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    WITH forgotten AS (DELETE FROM parley.inbox WHERE id = ANY (ids) AND (by_relay OR consumed) RETURNING id)
    DELETE FROM parley.ops WHERE message = ANY (ARRAY(SELECT id FROM forgotten));
END $$;

CREATE FUNCTION parley.grant_handler(grantee regrole) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    EXECUTE format('GRANT EXECUTE ON FUNCTION parley.take, parley.answer, parley.body, parley.reply(text, text), parley.reply(jsonb, text),
        parley.begin_dialog, parley.send_on(text, text, text), parley.send_on(text, jsonb, text), parley.end_dialog,
        parley.set_timer, parley.cancel_timer TO %s', grantee);
END $$;

CREATE FUNCTION parley.has_cast(of_type oid) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF of_type < 16384 THEN
        RETURN false;
    END IF;
    RETURN of_type IN (SELECT parley.cast_types()) OR EXISTS (
        SELECT FROM pg_type t LEFT JOIN pg_attribute a ON a.attrelid = t.typrelid AND a.attnum > 0
        WHERE t.oid = of_type AND parley.has_cast(greatest(t.typbasetype, t.typelem, a.atttypid)));
END $$;

CREATE FUNCTION parley.has_read(target oid) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation IN (SELECT parley.tree_of(target))
        AND mode IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock'))
$$;

CREATE FUNCTION parley.hash(value text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
DECLARE
    key bit(512);
BEGIN
    SELECT secret INTO STRICT key FROM parley.hash_key;
    IF starts_with(value, '"') THEN
        value := left(substr(value, 2), -1);
    END IF;
    RETURN '"hmac:' || encode(sha256(substr(bit_send(key # ('x' || repeat('5c', 64))::bit(512)), 5) ||
        sha256(substr(bit_send(key # ('x' || repeat('36', 64))::bit(512)), 5) || convert_to(value, 'UTF8'))), 'hex') || '"';
END $$;

CREATE FUNCTION parley.hash_key_of(target regclass, key jsonb) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $_$
DECLARE
    columns record;
    hashed bigint;
BEGIN
    WITH RECURSIVE typed (name, type, collated) AS (
        SELECT attname::text, atttypid, attcollation FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
        WHERE conrelid = target AND contype = 'p'
        UNION ALL SELECT name, typbasetype, collated FROM typed JOIN pg_type t ON t.oid = type WHERE typtype = 'd'
    )
    SELECT array_agg(name) AS names, bool_and(typtype IN ('b', 'e') AND typcategory <> 'A') AS plain, bool_and(key ->> name IS NOT NULL) AS given,
        string_agg(format('%I %s', name, format_type(type, -1)) || coalesce(' COLLATE ' || nullif(collated, 0)::regcollation, ''), ', ') AS list
    INTO columns FROM typed JOIN pg_type t ON t.oid = type WHERE typtype <> 'd';
    IF columns.plain IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = format('parley.watch: %s has no primary key of plain columns; watch the whole table', target);
    ELSIF NOT columns.given OR key - columns.names <> '{}' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('parley.watch: a key of %s is a JSON object with exactly %s',
            target, array_to_string(columns.names, ', '));
    END IF;
    EXECUTE format('SELECT %s FROM jsonb_to_record($1) AS given (%s)', parley.key_hash_sql(target, 'given'), columns.list) INTO hashed USING key;
    RETURN hashed;
END $_$;

CREATE FUNCTION parley.ids_of(batch jsonb) RETURNS text[]
    LANGUAGE plpgsql IMMUTABLE
    AS $$
BEGIN
    RETURN ARRAY(SELECT jsonb_array_elements(batch -> 'messages') ->> 'id');
END $$;

CREATE FUNCTION parley.image_sql(target oid, whole text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $_$
BEGIN
    RETURN (
        SELECT format('(SELECT row_to_json(image.*)::text FROM (SELECT %s) image)', string_agg(format(
            CASE WHEN a.atttypid < 16384 AND a.xmax = 0 THEN '(%s).%I' ELSE 'parley.value_of((%s).%I) AS %2$I' END, whole, c.name),
            ', ' ORDER BY c.number))
        FROM parley.columns(target) c LEFT JOIN pg_attribute a ON a.attrelid = target AND a.attnum = c.number);
END $_$;

CREATE FUNCTION parley.is_handle(name text) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $_$
    SELECT name ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
$_$;

CREATE FUNCTION parley.is_sound(function oid, type smallint, columns int2vector, conditional boolean, deferred boolean) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT function = to_regproc('parley.record_change')::oid AND type IN (29, 32) AND columns::text = '' AND NOT conditional AND NOT deferred
$$;

CREATE FUNCTION parley.key_hash_sql(target oid, whole text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        SELECT 'hash_array_extended(ARRAY[' || string_agg(format('hash_array_extended(ARRAY[%s.%I], 0)', whole, attname), ', ' ORDER BY attname) || '], 0)'
        FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) WHERE conrelid = target AND contype = 'p');
END $$;

CREATE FUNCTION parley.key_of(target oid) RETURNS jsonb
    LANGUAGE sql STABLE
    AS $$
    SELECT jsonb_agg(attname ORDER BY place)
    FROM (SELECT indkey, indnkeyatts FROM pg_index WHERE indrelid = target AND (indisprimary OR indisreplident)
        ORDER BY indisprimary DESC LIMIT 1) chosen
    CROSS JOIN unnest(indkey) WITH ORDINALITY part (number, place)
    JOIN pg_attribute ON attrelid = target AND attnum = number WHERE place <= indnkeyatts
$$;

CREATE FUNCTION parley.last_position(of_lane text) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN greatest(0, (SELECT max(position) FROM parley.log WHERE lane = of_lane),
        (SELECT skip_to FROM parley.progress WHERE single AND of_lane = 'changes'));
END $$;

CREATE FUNCTION parley.members(image text) RETURNS TABLE(name text, value text, place bigint)
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT key, value::text, ordinality FROM json_each(image::json) WITH ORDINALITY WHERE image !~ E'\\\\u(0000|[dD])'
    UNION ALL
    -- A json column can hold escapes that json_each refuses, so they are disguised while it reads.
    SELECT key, replace(replace(value::text, E'\\/u', E'\\u'), E'\\//', E'\\/'), ordinality
    FROM json_each(replace(replace(image, E'\\/', E'\\//'), E'\\u', E'\\/u')::json) WITH ORDINALITY WHERE image ~ E'\\\\u(0000|[dD])'
$$;

CREATE TABLE parley.ops (
    message text NOT NULL,
    serial bigint NOT NULL,
    kind text NOT NULL,
    dialog text,
    op jsonb NOT NULL,
    bytes integer NOT NULL,
    queue text,
    group_id text,
    number bigint,
    member text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');

CREATE FUNCTION parley.new_ops(of_message text) RETURNS SETOF parley.ops
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM parley.ops WHERE message = of_message AND number IS NULL;
END $$;

CREATE FUNCTION parley.note_change() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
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
END $_$;

CREATE FUNCTION parley.note_edit() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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

CREATE FUNCTION parley.number_messages(most integer) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    last bigint;
    at timestamptz;
BEGIN
    LOCK TABLE parley.capture IN EXCLUSIVE MODE;
    last := parley.last_position('messages');
    at := clock_timestamp();
    WITH moved AS (
        DELETE FROM parley.outbox WHERE id = ANY (ARRAY(SELECT id FROM parley.outbox WHERE lane = 'messages' ORDER BY id LIMIT most))
        RETURNING *
    )
    INSERT INTO parley.log (position, numbered_at, id, lane, op, after, envelope, user_name, xid, made_at)
    SELECT last + row_number() OVER (ORDER BY id), at, id, lane, op, after, envelope, user_name, xid, made_at FROM moved;
END $$;

CREATE FUNCTION parley.number_ops(batch jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    ids text[] := parley.ids_of(batch);
    in_queue text := batch ->> 'queue';
    in_group text := batch ->> 'group';
    most integer := cardinality(ids) * 1000;
    base bigint;
BEGIN
    INSERT INTO parley.counters AS c
    VALUES (hashtext(in_queue || ' ' || in_group) & 65535,
        greatest((batch ->> 'checkpoint')::bigint, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint) + most)
    ON CONFLICT (slot) DO UPDATE SET last = greatest(c.last + most, excluded.last) RETURNING last - most INTO base;
    UPDATE parley.ops o SET queue = in_queue, group_id = in_group, number = base + fresh.place,
        member = coalesce((SELECT handle FROM parley.inbox WHERE id = o.message), batch -> 'dialogs' -> 0 ->> 'handle')
    FROM (SELECT message, serial, row_number() OVER (ORDER BY serial) AS place FROM parley.ops
        WHERE message = ANY (ids) AND (queue, group_id) IS DISTINCT FROM (in_queue, in_group)) fresh
    WHERE o.message = fresh.message AND o.serial = fresh.serial;
    UPDATE parley.inbox SET queue = in_queue, group_id = in_group WHERE id = ANY (ids) AND handle IS NULL AND queue IS NULL;
END $$;

CREATE FUNCTION parley.number_outbox(most bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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
        SELECT relation, parley.key_of(relation) AS key,
            (SELECT coalesce(state -> 'keys', '[]') FROM parley.tables t WHERE t.relation = r.relation ORDER BY id DESC LIMIT 1) AS keys
        FROM (SELECT DISTINCT relation FROM moved WHERE relation IS NOT NULL) r
    ), noted AS (
        INSERT INTO parley.unseen
        SELECT DISTINCT ON (relation) relation, schema_name, table_name, made_at FROM moved
        WHERE relation = ANY (ARRAY(SELECT relation FROM relations WHERE keys IS NULL)) ORDER BY relation, id
        ON CONFLICT DO NOTHING
    )
    INSERT INTO parley.log (position, numbered_at, id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at,
        relation, actor, reason, role_name, application, client, keys)
    SELECT last + row_number() OVER (ORDER BY m.id), at, m.id, m.lane, op, schema_name, table_name,
        before, after, envelope, user_name, xid, made_at, m.relation, actor, reason, role_name, application, client,
        CASE WHEN key IS NULL OR key = keys -> 0 THEN keys ELSE jsonb_build_array(key) || coalesce(keys, '[]') END
    FROM moved m LEFT JOIN relations r ON r.relation = m.relation;
    GET DIAGNOSTICS numbered = ROW_COUNT;
    PERFORM set_config('parley.capturing', coalesce(capturing, ''), true);
    RETURN numbered;
END $$;

CREATE FUNCTION parley.partition_treatments(target oid, firing name, treatments jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

CREATE FUNCTION parley.poll(OUT source text, OUT broker text, OUT stream text, OUT unnumbered boolean, OUT last_position bigint, OUT last_numbered_at timestamp with time zone, OUT watches_due boolean) RETURNS record
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the database is a standby';
    END IF;
    SELECT c.source, c.broker, c.stream INTO source, broker, stream FROM parley.capture c;
    SELECT position, numbered_at INTO last_position, last_numbered_at FROM parley.log WHERE lane = 'messages' ORDER BY position DESC LIMIT 1;
    unnumbered := (SELECT id FROM parley.outbox WHERE lane = 'messages' ORDER BY id LIMIT 1) IS NOT NULL;
    watches_due := EXISTS (SELECT FROM parley.changed WHERE seen_at IS NULL) OR EXISTS (SELECT FROM parley.watches WHERE NOT checked)
        OR EXISTS (SELECT FROM parley.watches WHERE expires_at <= now());
END $$;

CREATE FUNCTION parley.record_change() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "TimeZone" TO 'UTC'
    SET "DateStyle" TO 'ISO'
    SET "IntervalStyle" TO 'postgres'
    SET extra_float_digits TO '3'
    SET bytea_output TO 'hex'
    AS $_$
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
END $_$;

CREATE FUNCTION parley.record_message(message jsonb, by_relay boolean) RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    taken text;
BEGIN
    INSERT INTO parley.inbox (id, kind, service, handle, sequence, enqueued_at, dialog, contract, initiator, by_relay)
    VALUES (message ->> 'id', message ->> 'kind', message ->> 'service', nullif(message ->> 'handle', ''), (message ->> 'sequence')::bigint,
        (message ->> 'enqueued_at')::timestamptz, message ->> 'dialog', message ->> 'contract',
        coalesce((message ->> 'initiator')::boolean, false), by_relay)
    ON CONFLICT DO NOTHING RETURNING id INTO taken;
    PERFORM set_config('parley.message', coalesce(taken, ''), true);
    RETURN taken IS NOT NULL;
END $$;

CREATE FUNCTION parley.record_op(verb text, taken parley.inbox, of_kind text, on_dialog text, fields jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    -- The broker measures a request as it would be within a JSON string.
    INSERT INTO parley.ops (message, kind, dialog, op, bytes)
    VALUES (taken.id, of_kind, on_dialog, fields, octet_length(convert_to(to_json(fields::text)::text, 'UTF8')) + 40);
    IF NOT (SELECT parley.fits(count(*), count(DISTINCT dialog), sum(bytes)) FROM parley.ops WHERE message = taken.id) THEN
        RAISE program_limit_exceeded USING MESSAGE = format('parley.%s: the ops of one message no longer fit one commit', verb),
            HINT = 'One message can lead to 999 ops on 15 dialogs, and to 4 MiB of bodies on 11.';
    END IF;
END $$;

CREATE FUNCTION parley.record_send(verb text, name text, form text, body bytea, of_type text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    taken parley.inbox := parley.current_message(verb);
    target text := parley.dialog_named(verb, taken, name);
    earlier parley.ops;
    contract text;
    initiator boolean;
    message jsonb := jsonb_build_object('type', of_type);
BEGIN
    SELECT * INTO earlier FROM parley.ops o WHERE o.message = taken.id AND dialog = target AND kind <> 'send' ORDER BY serial DESC LIMIT 1;
    IF earlier.kind = 'end' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('parley.%s: parley.end_dialog has ended this dialog', verb);
    ELSIF earlier.kind = 'begin' THEN
        contract := earlier.op ->> 'contract';
        initiator := true;
    ELSIF target IN (taken.handle, '@' || taken.dialog) THEN
        contract := taken.contract;
        initiator := taken.initiator;
    ELSIF target LIKE '@%' THEN
        -- Only parley.answer gets the group's other dialogs, so the contract is checked there.
        initiator := true;
    END IF;
    PERFORM parley.check_body(verb, parley.check_type(verb, contract, initiator, of_type), of_type, form, body);
    -- As base64, a JSON body keeps its digits in a handler whose numbers are doubles, and a long text its size.
    IF form = 'text' AND length(body) <= 8192 THEN
        message := message || jsonb_build_object('text', convert_from(body, 'UTF8'));
    ELSE
        message := message || jsonb_build_object('base64', replace(encode(body, 'base64'), E'\n', ''), 'form', form);
    END IF;
    PERFORM parley.record_op(verb, taken, 'send', target, jsonb_build_object('messages', jsonb_build_array(message), 'if_open', true));
END $$;

CREATE FUNCTION parley.refuse_unknown(verb text, kind text, name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM parley.catalog) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('parley.%s: the database has no copy of the catalog yet', verb),
            HINT = 'Start parley postgres relay, which keeps one.';
    END IF;
    RAISE undefined_object USING MESSAGE = format('parley.%s: %s %s is not in the catalog', verb, kind, coalesce(to_json(name), 'null'));
END $$;

CREATE FUNCTION parley.removes(op parley.ops, message jsonb) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT op.kind = 'end' AND (message -> 'handle' IS NULL OR op.dialog IN (message ->> 'handle', '@' || (message ->> 'dialog')))
        OR op.kind = 'timer' AND message -> 'handle' IS NULL AND op.op -> 'name' = message -> 'timer'
$$;

CREATE FUNCTION parley.reply(body jsonb, message_type text DEFAULT 'DEFAULT'::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM parley.record_send('reply', NULL, 'json', convert_to(body::text, 'UTF8'), message_type);
END $$;

CREATE FUNCTION parley.reply(body text, message_type text DEFAULT 'DEFAULT'::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM parley.record_send('reply', NULL, 'text', convert_to(body, 'UTF8'), message_type);
END $$;

CREATE FUNCTION parley.resolve_op(recorded parley.ops, is_new boolean, INOUT dialogs jsonb, OUT op jsonb) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    dialog jsonb := dialogs -> recorded.dialog;
    verb text := CASE recorded.kind WHEN 'send' THEN 'send_on' ELSE recorded.kind || '_dialog' END;
    label text := to_json(regexp_replace(recorded.dialog, '^@', ''));
BEGIN
    op := recorded.op;
    IF recorded.kind = 'begin' THEN
        IF is_new AND dialog IS NOT NULL AND dialog -> 'ended' IS NULL THEN
            RAISE duplicate_object USING MESSAGE = format('parley.begin_dialog: the group has an open dialog named %s already', label);
        END IF;
        dialogs := dialogs || jsonb_build_object(recorded.dialog,
            jsonb_build_object('handle', recorded.dialog, 'contract', op -> 'contract', 'initiator', true));
    ELSIF recorded.kind <> 'timer' THEN
        IF is_new AND dialog IS NULL THEN
            RAISE undefined_object USING MESSAGE = format('parley.%s: the group has no open dialog %s', verb, label);
        ELSIF is_new AND recorded.kind = 'send' AND dialog ? 'contract' THEN
            PERFORM parley.check_type(verb, dialog ->> 'contract', dialog ? 'initiator', op -> 'messages' -> 0 ->> 'type');
        ELSIF recorded.kind = 'end' AND dialog IS NOT NULL THEN
            dialogs := (SELECT jsonb_object_agg(key, CASE value WHEN dialog THEN value || '{"ended": true}' ELSE value END) FROM jsonb_each(dialogs));
        END IF;
        op := op || jsonb_build_object('handle', coalesce(dialog ->> 'handle',
            CASE WHEN recorded.dialog LIKE '@%' THEN '00000000-0000-4000-8000-000000000000' ELSE recorded.dialog END));
    END IF;
    op := jsonb_build_object(recorded.kind, op);
END $$;

CREATE FUNCTION parley.run(procedure regprocedure, batch jsonb, most integer) RETURNS jsonb
    LANGUAGE plpgsql
    AS $_$
DECLARE
    call text := (SELECT format('CALL %s.%I($1)', pronamespace::regnamespace, proname) FROM pg_catalog.pg_proc WHERE oid = procedure);
    place jsonb := jsonb_build_object('queue', batch -> 'queue', 'group', batch -> 'group');
    received jsonb;
    handled text[] := '{}';
    -- The ops so far that can remove a message, and the dialogs and room that all of them take.
    removing parley.ops[] := '{}';
    recorded parley.ops;
    touched text[] := '{}';
    ops integer := 0;
    bytes bigint := 0;
BEGIN
    -- Ops from before a crash go first and alone, since they may remove messages of this batch.
    IF EXISTS (SELECT FROM parley.unapplied(batch)) THEN
        most := 0;
    END IF;
    FOR received IN SELECT jsonb_array_elements(batch -> 'messages') LIMIT most LOOP
        EXIT WHEN NOT parley.fits(2 * ops, cardinality(touched) + 3, 4 * bytes)
            OR removing <> '{}' AND EXISTS (SELECT FROM unnest(removing) o WHERE parley.removes(o, received));
        IF parley.record_message(received, true) THEN
            EXECUTE call USING received || place;
        END IF;
        handled := handled || (received ->> 'id');
        FOR recorded IN SELECT * FROM parley.new_ops(received ->> 'id') LOOP
            ops := ops + 1;
            bytes := bytes + recorded.bytes;
            IF recorded.kind = 'begin' OR recorded.dialog <> ALL (touched) THEN
                touched := touched || recorded.dialog;
            END IF;
            IF recorded.kind IN ('end', 'timer') THEN
                removing := removing || recorded;
            END IF;
        END LOOP;
    END LOOP;
    RETURN parley.build_answer(batch) || jsonb_build_object('handled', cardinality(handled));
END $_$;

CREATE FUNCTION parley.send(from_service text, to_service text, key text, body jsonb, message_type text DEFAULT 'DEFAULT'::text, contract text DEFAULT 'DEFAULT'::text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT parley.enqueue('json', body::text,
        jsonb_build_object('from', from_service, 'to', to_service, 'key', key, 'type', message_type, 'contract', contract))
$$;

CREATE FUNCTION parley.send(from_service text, to_service text, key text, body text, message_type text DEFAULT 'DEFAULT'::text, contract text DEFAULT 'DEFAULT'::text) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    SELECT parley.enqueue('text', body,
        jsonb_build_object('from', from_service, 'to', to_service, 'key', key, 'type', message_type, 'contract', contract))
$$;

CREATE FUNCTION parley.send_on(name text, body jsonb, message_type text DEFAULT 'DEFAULT'::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM parley.record_send('send_on', coalesce(name, ''), 'json', convert_to(body::text, 'UTF8'), message_type);
END $$;

CREATE FUNCTION parley.send_on(name text, body text, message_type text DEFAULT 'DEFAULT'::text) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
    PERFORM parley.record_send('send_on', coalesce(name, ''), 'text', convert_to(body, 'UTF8'), message_type);
END $$;

CREATE FUNCTION parley.send_refused() RETURNS bigint
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
    WITH released AS (UPDATE parley.refused SET waiting = true WHERE NOT waiting)
    SELECT count(*) FROM parley.refused
$$;

CREATE FUNCTION parley.set_timer(name text, after interval) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    taken parley.inbox := parley.current_message('set_timer');
    seconds double precision := extract(epoch FROM after);
BEGIN
    PERFORM parley.check_name('set_timer', name);
    IF seconds IS NULL OR seconds NOT BETWEEN 0 AND 2147483647 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.set_timer: the delay is from 0 to 2,147,483,647 seconds';
    END IF;
    PERFORM parley.record_op('set_timer', taken, 'timer', NULL, jsonb_build_object('name', name, 'after_seconds', seconds, 'if_open', true));
END $$;

CREATE FUNCTION parley.shape_of(target oid) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN encode(sha256(convert_to(concat(
        parley.key_hash_sql(target, ''),
        ARRAY(SELECT (attname, atttypid, atttypmod) FROM pg_attribute WHERE attrelid = target AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT (c.oid, relfilenode, relispartition,
                ARRAY(SELECT t.xmin::text FROM pg_trigger t WHERE tgrelid = c.oid AND tgfoid = 'parley.note_change'::regproc ORDER BY tgname))
            FROM pg_class c WHERE c.oid = ANY (ARRAY(SELECT parley.tree_of(target))) ORDER BY c.oid)), 'UTF8')), 'hex');
END $$;

CREATE FUNCTION parley.start_watching(target regclass) RETURNS timestamp with time zone
    LANGUAGE plpgsql
    SET lock_timeout TO '50ms'
    AS $$
DECLARE
    step text;
BEGIN
    PERFORM parley.check_watchable(target);
    FOR step IN
        SELECT format('CREATE TRIGGER %I AFTER %s ON %s FOR EACH %s EXECUTE FUNCTION parley.note_change()', name, events, target, unit)
        FROM (VALUES ('parley_watch', 'INSERT OR UPDATE OR DELETE', 'ROW'), ('parley_watch_truncate', 'TRUNCATE', 'STATEMENT')) v (name, events, unit)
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

CREATE FUNCTION parley.stop_old_capture() RETURNS void
    LANGUAGE plpgsql
    AS $_$
BEGIN
    IF current_setting('parley.capturing', true) IS DISTINCT FROM 'on' AND (current_query() = 'SELECT parley.number_outbox($1)'
        OR strpos(current_query(), 'DELETE FROM parley.log WHERE lane = $1 AND position < $2') > 0) THEN
        RAISE 'the schema parley now has format version 2 and this build reads version 1; upgrade Parley';
    END IF;
END $_$;

CREATE FUNCTION parley.take(message jsonb) RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    IF message ?& '{id,kind,service,sequence,enqueued_at}' IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.take: this is not one of a batch''s messages',
            HINT = 'Pass the message with all its fields. Only its body and headers may be left out.';
    ELSIF EXISTS (SELECT FROM parley.inbox WHERE id = message ->> 'id' AND by_relay AND xid = txid_current()) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'parley.take: the relay has taken the message for this procedure already';
    END IF;
    PERFORM parley.commit_durably();
    RETURN parley.record_message(message, false);
END $$;

CREATE FUNCTION parley.take_snapshot(target regclass) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "TimeZone" TO 'UTC'
    SET "DateStyle" TO 'ISO'
    SET "IntervalStyle" TO 'postgres'
    SET extra_float_digits TO '3'
    SET bytea_output TO 'hex'
    SET row_security TO 'off'
    AS $_$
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
END $_$;

CREATE FUNCTION parley.treatments(target oid, rules jsonb, earlier jsonb DEFAULT '{}'::jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    origin oid := rules ->> 'table';
    is_bound boolean := origin = target OR coalesce(origin = pg_partition_root(target)::oid, false);
    followed jsonb;
    names text[];
BEGIN
    IF rules -> 'names' IS NULL THEN
        RETURN earlier;
    END IF;
    IF NOT is_bound THEN
        is_bound := origin IN (SELECT pg_partition_ancestors(target)::oid);
    END IF;
    IF is_bound THEN
        SELECT jsonb_object_agg(name, value) INTO followed
        FROM jsonb_each(rules -> 'numbers'), parley.column_name(origin, key::integer) name WHERE name IS NOT NULL;
    ELSE
        -- The table was restored from a dump, so the numbers say nothing. A column that has gone may be any of the new ones.
        names := ARRAY(SELECT name FROM parley.columns(target));
        SELECT jsonb_object_agg(name, 'exclude'::text) INTO followed FROM unnest(names) name
        WHERE NOT rules -> 'columns' ? name
            AND EXISTS (SELECT FROM jsonb_object_keys(rules -> 'names') gone WHERE rules -> 'columns' ? gone AND gone <> ALL (names));
    END IF;
    IF earlier = '{}' AND rules -> 'names' @> coalesce(followed, '{}') THEN
        RETURN rules -> 'names';
    END IF;
    RETURN (SELECT jsonb_object_agg(key, how) FROM (
        SELECT key, min(value COLLATE "C") AS how
        FROM unnest(ARRAY[earlier, rules -> 'names', followed]) part, jsonb_each_text(part) GROUP BY key) merged);
END $$;

CREATE FUNCTION parley.tree_of(target oid) RETURNS SETOF oid
    LANGUAGE sql STABLE
    AS $$
    WITH RECURSIVE tree (member) AS (SELECT target UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = member)
    SELECT member FROM tree
$$;

CREATE FUNCTION parley.trigger_argument(arguments bytea) RETURNS text
    LANGUAGE sql STABLE
    AS $$
    SELECT convert_from(substr(arguments, 1, greatest(position(decode('00', 'hex') IN arguments) - 1, 0)), current_setting('server_encoding'))
$$;

CREATE FUNCTION parley.unapplied(batch jsonb) RETURNS SETOF parley.ops
    LANGUAGE plpgsql STABLE
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    ids text[] := parley.ids_of(batch);
    checkpoint bigint := batch ->> 'checkpoint';
BEGIN
    RETURN QUERY SELECT * FROM parley.ops o
    WHERE queue = batch ->> 'queue' AND group_id = batch ->> 'group' AND number > checkpoint AND (message = ANY (ids) OR EXISTS (
        SELECT FROM parley.inbox i WHERE id = o.message AND NOT consumed
            AND (checkpoint > 0 OR batch -> 'dialogs' @> jsonb_build_array(jsonb_build_object('handle', o.member)))
            AND NOT (i.kind = 'message' AND EXISTS (
                SELECT FROM jsonb_array_elements(batch -> 'messages') m
                WHERE m ->> 'kind' = 'message' AND m ->> 'handle' = i.handle AND (m ->> 'sequence')::bigint > i.sequence))));
END $$;

CREATE FUNCTION parley.unwatch(target regclass) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
BEGIN
    IF EXISTS (SELECT FROM pg_class WHERE oid = target) THEN
        EXECUTE format('DROP TRIGGER IF EXISTS parley_watch ON %1$s; DROP TRIGGER IF EXISTS parley_watch_truncate ON %1$s', target);
    END IF;
    DELETE FROM parley.watched WHERE relation = target;
    PERFORM parley.fire(id, 'object', 'drop') FROM parley.watches WHERE relation = target;
END $_$;

CREATE FUNCTION parley.value_of(value anyelement) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF num_nulls(value) = 0 AND parley.has_cast(pg_typeof(value)) THEN
        RETURN to_json(format('%s', value));
    END IF;
    RETURN to_json(value);
END $$;

CREATE FUNCTION parley.watch(target regclass, service text, key jsonb DEFAULT NULL::jsonb, timeout interval DEFAULT '5 days'::interval) RETURNS uuid
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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

CREATE PROCEDURE public.work(IN message jsonb)
    LANGUAGE plpgsql
    AS $$
		BEGIN INSERT INTO handled VALUES (message ->> 'text'); PERFORM parley.reply('re ' || (message ->> 'text')); END $$;

CREATE TABLE parley.capture (
    format integer DEFAULT 2 NOT NULL,
    source text NOT NULL,
    broker text NOT NULL,
    stream uuid DEFAULT gen_random_uuid() NOT NULL
);

ALTER TABLE ONLY parley.capture REPLICA IDENTITY FULL;

CREATE TABLE parley.catalog (
    single boolean DEFAULT true NOT NULL,
    digest text NOT NULL,
    encryption boolean NOT NULL,
    services text[] NOT NULL,
    CONSTRAINT catalog_single_check CHECK (single)
);

CREATE TABLE parley.contracts (
    contract text NOT NULL,
    message_type text NOT NULL,
    sent_by text NOT NULL,
    validation text NOT NULL
);

CREATE TABLE parley.counters (
    slot integer NOT NULL,
    last bigint NOT NULL
)
WITH (fillfactor='50');

CREATE TABLE parley.coverage (
    single boolean DEFAULT true NOT NULL,
    state jsonb DEFAULT '{}'::jsonb NOT NULL,
    CONSTRAINT coverage_single_check CHECK (single)
);

CREATE TABLE parley.doubts (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    since timestamp with time zone NOT NULL,
    cause text NOT NULL
);

CREATE TABLE parley.hash_key (
    single boolean DEFAULT true NOT NULL,
    secret bit(512) DEFAULT (('x'::text || encode(sha512(((uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())) || uuid_send(gen_random_uuid()))), 'hex'::text)))::bit(512) NOT NULL,
    CONSTRAINT hash_key_single_check CHECK (single)
);

CREATE TABLE parley.log (
    "position" bigint NOT NULL,
    numbered_at timestamp with time zone NOT NULL,
    id bigint NOT NULL,
    lane text NOT NULL,
    op text NOT NULL,
    schema_name text,
    table_name text,
    before text,
    after text,
    envelope jsonb,
    user_name text NOT NULL,
    xid bigint NOT NULL,
    made_at timestamp with time zone NOT NULL,
    relation regclass,
    actor text,
    reason text,
    role_name text,
    application text,
    client inet,
    keys jsonb
);

ALTER TABLE parley.ops ALTER COLUMN serial ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME parley.ops_serial_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE parley.outbox (
    id bigint NOT NULL,
    lane text DEFAULT 'changes'::text NOT NULL,
    op text NOT NULL,
    schema_name text,
    table_name text,
    before text,
    after text,
    envelope jsonb,
    user_name text DEFAULT SESSION_USER NOT NULL,
    xid bigint DEFAULT txid_current() NOT NULL,
    made_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    relation regclass,
    actor text,
    reason text,
    role_name text,
    application text,
    client inet
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');

ALTER TABLE parley.outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME parley.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE parley.progress (
    single boolean DEFAULT true NOT NULL,
    stored bigint DEFAULT 0 NOT NULL,
    reshipped_for text DEFAULT ''::text NOT NULL,
    skip_to bigint DEFAULT 0 NOT NULL,
    restored_from timestamp with time zone,
    CONSTRAINT progress_single_check CHECK (single)
);

CREATE TABLE parley.pruned (
    relation regclass NOT NULL,
    seen_at timestamp with time zone NOT NULL
);

CREATE TABLE parley.refused (
    id bigint NOT NULL,
    op text NOT NULL,
    envelope jsonb NOT NULL,
    body text NOT NULL,
    reason text NOT NULL,
    refused_at timestamp with time zone DEFAULT now() NOT NULL,
    "position" bigint,
    waiting boolean DEFAULT false NOT NULL,
    outbox_id text
);

CREATE TABLE parley.relay (
    single boolean DEFAULT true NOT NULL,
    database text,
    CONSTRAINT relay_single_check CHECK (single)
);

CREATE TABLE parley.snapshots (
    relation regclass NOT NULL,
    taken_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE parley.tables (
    id bigint NOT NULL,
    relation regclass NOT NULL,
    state jsonb NOT NULL
);

CREATE UNLOGGED TABLE parley.uncrashed (
    single boolean DEFAULT true NOT NULL
);

CREATE TABLE parley.unseen (
    relation regclass NOT NULL,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    since timestamp with time zone NOT NULL
);

CREATE TABLE parley.watched (
    relation regclass NOT NULL,
    shape text NOT NULL,
    since timestamp with time zone NOT NULL
);

CREATE TABLE parley.watches (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    relation regclass NOT NULL,
    table_name text NOT NULL,
    key jsonb,
    key_hash bigint,
    service text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    watched_since timestamp with time zone,
    began_at timestamp with time zone DEFAULT now() NOT NULL,
    snapshot txid_snapshot NOT NULL,
    xid bigint DEFAULT txid_current() NOT NULL,
    serial bigint DEFAULT nextval('parley.watch_order'::regclass) NOT NULL,
    checked boolean DEFAULT false NOT NULL
);

CREATE TABLE public.handled (
    body text
);

CREATE TABLE public.orders (
    id integer NOT NULL,
    note text,
    card text
);

INSERT INTO parley.capture (format, source, broker, stream) VALUES (2, 'shop', 'dbdba95a-af6a-4457-b78b-f52912a8405b', '8ea3a3b9-af98-431f-9b5b-b8c44f1ec2bb');

INSERT INTO parley.catalog (single, digest, encryption, services) VALUES (true, '27e11f786fd0a04c87f2ab7c3801be40c9782c1010a95fb143583ce50741f6fa false', true, '{//parley/audit/Source,Cache,Db,Mail,Work}');

INSERT INTO parley.changed (serial, relation, key_hash, op, xid, seen_at) VALUES (3, 'public.orders', 4968605854554612140, 'insert', 733, '2026-12-25 20:47:35.764453+00');
INSERT INTO parley.changed (serial, relation, key_hash, op, xid, seen_at) VALUES (4, 'public.orders', 4812387296924104731, 'insert', 744, '2026-12-25 20:47:35.902803+00');
INSERT INTO parley.changed (serial, relation, key_hash, op, xid, seen_at) VALUES (5, 'public.orders', -2214354079511011895, 'insert', 745, NULL);

INSERT INTO parley.contracts (contract, message_type, sent_by, validation) VALUES ('//parley/audit/Changes', '//parley/audit/Batch', 'initiator', 'none');
INSERT INTO parley.contracts (contract, message_type, sent_by, validation) VALUES ('DEFAULT', 'DEFAULT', 'any', 'none');

INSERT INTO parley.counters (slot, last) VALUES (7678, 1798231655938448);

INSERT INTO parley.coverage (single, state) VALUES (true, '{"copy": false, "home": {"schema": 16399, "server": 7723346135039721669, "database": 16384}, "casts": false, "pending": {"at": "2026-12-25T20:47:35.854387Z", "xid": 743}, "schemas": null, "settled": "2026-12-25T20:47:35.854387Z", "database": "shop", "position": 2, "machinery": {"guards": "{726,726}", "versions": "726 726 726 726 726 726 726 726 726 726 726 726 726 726 726 726 726 726 726 726", "definitions": "c519189d9e689307011fe6979bd81030cc266a38e34186bb2c9884d9f0072d82"}}');

INSERT INTO parley.hash_key (single, secret) VALUES (true, B'10110100101000101110010101110010110010101010000011110100110010011000100110100000101011101011101111100111100000101110101100111100100110110001111110111001000010000110100010101101110101010011010001001101001110000010101110010100011111111100110010001011011111001000000010101111010001101100111101010000010110010111111010101100000110111011001001111111000101001000101110010000010010110101110110000101110100110101010011001101001101011100000111101011001011111010111011011000010000011110001011010000011010010111100100011110');

INSERT INTO parley.inbox (id, kind, service, handle, sequence, enqueued_at, dialog, contract, initiator, queue, group_id, xid, by_relay, consumed, due_at) VALUES ('9b67ce7e-6821-5f7e-9f45-b33fd2ff8327:0', 'message', 'Work', '9b67ce7e-6821-5f7e-9f45-b33fd2ff8327', 0, '2026-12-25 20:47:00+00', NULL, 'DEFAULT', false, NULL, NULL, 746, false, false, '2026-12-25 20:48:35.915965+00');
INSERT INTO parley.inbox (id, kind, service, handle, sequence, enqueued_at, dialog, contract, initiator, queue, group_id, xid, by_relay, consumed, due_at) VALUES ('9b67ce7e-6821-5f7e-9f45-b33fd2ff8327:1', 'message', 'Work', '9b67ce7e-6821-5f7e-9f45-b33fd2ff8327', 1, '2026-12-25 20:47:00+00', NULL, 'DEFAULT', false, NULL, NULL, 747, false, false, '2026-12-25 20:48:35.936194+00');

INSERT INTO parley.log ("position", numbered_at, id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client, keys) VALUES (1, '2026-12-25 20:47:35.496417+00', 1, 'changes', 'ddl', 'public', 'orders', NULL, '{"change":"rules","detail":"exclude card"}', NULL, 'postgres', 726, '2026-12-25 20:47:35.427741+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO parley.log ("position", numbered_at, id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client, keys) VALUES (2, '2026-12-25 20:47:35.740958+00', 2, 'changes', 'insert', 'public', 'orders', NULL, '{"id":1,"note":"shipped"}', NULL, 'postgres', 733, '2026-12-25 20:47:35.643127+00', 'public.orders', NULL, NULL, 'none', '', '127.0.0.1', '[["id"]]');
INSERT INTO parley.log ("position", numbered_at, id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client, keys) VALUES (1, '2026-12-25 20:47:35.793135+00', 3, 'messages', 'text', NULL, NULL, NULL, 'shipped', '{"to": "Mail", "key": "k", "from": "Db", "type": "DEFAULT", "contract": "DEFAULT"}', 'postgres', 733, '2026-12-25 20:47:35.644264+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO parley.log ("position", numbered_at, id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client, keys) VALUES (2, '2026-12-25 20:47:35.793135+00', 4, 'messages', 'text', NULL, NULL, NULL, 'refused', '{"to": "Mail", "key": "k", "from": "Db", "type": "Note", "contract": "DEFAULT"}', 'postgres', 733, '2026-12-25 20:47:35.644434+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO parley.log ("position", numbered_at, id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client, keys) VALUES (3, '2026-12-25 20:47:35.793135+00', 5, 'messages', 'text', NULL, NULL, NULL, 'held', '{"to": "Mail", "key": "k", "from": "Db", "type": "DEFAULT", "contract": "DEFAULT"}', 'postgres', 733, '2026-12-25 20:47:35.644539+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO parley.log ("position", numbered_at, id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client, keys) VALUES (3, '2026-12-25 20:47:35.898939+00', 6, 'changes', 'insert', 'public', 'orders', NULL, '{"id":2,"note":"numbered"}', NULL, 'postgres', 744, '2026-12-25 20:47:35.896709+00', 'public.orders', NULL, NULL, 'none', '', '127.0.0.1', '[["id"]]');

INSERT INTO parley.ops (message, serial, kind, dialog, op, bytes, queue, group_id, number, member) OVERRIDING SYSTEM VALUE VALUES ('9b67ce7e-6821-5f7e-9f45-b33fd2ff8327:0', 1, 'send', '9b67ce7e-6821-5f7e-9f45-b33fd2ff8327', '{"if_open": true, "messages": [{"text": "re consumed", "type": "DEFAULT"}]}', 129, 'work', '514079aa-c207-4419-8216-29eeca9a6a7c', 1798231655928283, '9b67ce7e-6821-5f7e-9f45-b33fd2ff8327');
INSERT INTO parley.ops (message, serial, kind, dialog, op, bytes, queue, group_id, number, member) OVERRIDING SYSTEM VALUE VALUES ('9b67ce7e-6821-5f7e-9f45-b33fd2ff8327:1', 2, 'send', '9b67ce7e-6821-5f7e-9f45-b33fd2ff8327', '{"if_open": true, "messages": [{"text": "re taken", "type": "DEFAULT"}]}', 126, 'work', '514079aa-c207-4419-8216-29eeca9a6a7c', 1798231655937449, '9b67ce7e-6821-5f7e-9f45-b33fd2ff8327');

INSERT INTO parley.outbox (id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client) OVERRIDING SYSTEM VALUE VALUES (7, 'messages', 'notify', NULL, NULL, NULL, '{"key": {"id": 2}, "info": "insert", "text": "2e260b9e-c458-4eb6-896d-23cc3ac1ceff", "type": "change", "table": "public.orders", "source": "data"}', '{"to": "Cache", "key": "2e260b9e-c458-4eb6-896d-23cc3ac1ceff"}', 'postgres', 744, '2026-12-25 20:47:35.903782+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO parley.outbox (id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client) OVERRIDING SYSTEM VALUE VALUES (8, 'changes', 'insert', 'public', 'orders', NULL, '{"id":3,"note":"pending"}', NULL, 'postgres', 745, '2026-12-25 20:47:35.905063+00', 'public.orders', NULL, NULL, 'none', '', '127.0.0.1');
INSERT INTO parley.outbox (id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client) OVERRIDING SYSTEM VALUE VALUES (9, 'messages', 'text', NULL, NULL, NULL, 'pending', '{"to": "Mail", "key": "k", "from": "Db", "type": "DEFAULT", "contract": "DEFAULT"}', 'postgres', 745, '2026-12-25 20:47:35.908571+00', NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO parley.outbox (id, lane, op, schema_name, table_name, before, after, envelope, user_name, xid, made_at, relation, actor, reason, role_name, application, client) OVERRIDING SYSTEM VALUE VALUES (10, 'messages', 'end', NULL, NULL, NULL, '', '{"to": "Mail", "key": "k", "from": "Db", "contract": "DEFAULT"}', 'postgres', 745, '2026-12-25 20:47:35.908866+00', NULL, NULL, NULL, NULL, NULL, NULL);

INSERT INTO parley.progress (single, stored, reshipped_for, skip_to, restored_from) VALUES (true, 1, '', 0, NULL);

INSERT INTO parley.refused (id, op, envelope, body, reason, refused_at, "position", waiting, outbox_id) VALUES (4, 'text', '{"to": "Mail", "key": "k", "from": "Db", "type": "Note", "contract": "DEFAULT"}', 'refused', 'messages[0]: message type "Note" is not part of contract "DEFAULT" (contract_violation, 8431)', '2026-12-25 20:47:35.800144+00', 2, false, '8ea3a3b9-af98-431f-9b5b-b8c44f1ec2bb/9ca58d285261e24b');
INSERT INTO parley.refused (id, op, envelope, body, reason, refused_at, "position", waiting, outbox_id) VALUES (5, 'text', '{"to": "Mail", "key": "k", "from": "Db", "type": "DEFAULT", "contract": "DEFAULT"}', 'held', 'it waits for an earlier message of its key', '2026-12-25 20:47:35.838853+00', 3, true, '8ea3a3b9-af98-431f-9b5b-b8c44f1ec2bb/46273013118c6da2');

INSERT INTO parley.relay (single, database) VALUES (true, 'shop');

INSERT INTO parley.tables (id, relation, state) VALUES (1, 'public.orders', '{"keys": [["id"]], "seen": {"key": ["id"], "oid": 16385, "file": 16385, "name": {"sql": "public.orders", "table": "orders", "schema": "public"}, "owner": "postgres", "columns": [{"name": "id", "type": "integer", "number": 1}, {"name": "note", "type": "text", "number": 2}, {"name": "card", "type": "text", "number": 3}], "parents": null, "triggers": [{"name": "0_parley_rows", "sound": true, "enabled": "A", "version": "16673:728", "argument": "{\"names\":{\"card\":\"exclude\"},\"table\":16385,\"numbers\":{\"3\":\"exclude\"},\"columns\":[\"id\",\"note\",\"card\"]}", "for_rows": true, "inherited": false}, {"name": "0_parley_truncate", "sound": true, "enabled": "A", "version": "16672:728", "argument": "", "for_rows": false, "inherited": false}], "unlogged": false, "partition": false, "holds_rows": true, "name_version": "725", "parent_names": "", "link_versions": "", "column_versions": "012ca5ffba91bd25"}, "named": true, "names": ["public.orders"], "rules": {"names": {"card": "exclude"}, "table": 16385, "columns": ["id", "note", "card"], "numbers": {"3": "exclude"}}}');

INSERT INTO parley.uncrashed (single) VALUES (true);

INSERT INTO parley.watched (relation, shape, since) VALUES ('public.orders', 'f31a28d917a4cdc90b178d40d1257d49b04df133280f92748618bd96f356d6e6', '2026-12-25 20:47:35.628374+00');

INSERT INTO parley.watches (id, relation, table_name, key, key_hash, service, expires_at, watched_since, began_at, snapshot, xid, serial, checked) VALUES ('e6b26daf-08fd-4e64-9c19-e4ae0134a882', 'public.orders', 'public.orders', '{"id": 9}', -9041365190566610864, 'Cache', '2126-12-25 20:47:35.636941+00', '2026-12-25 20:47:35.628374+00', '2026-12-25 20:47:35.603486+00', '733:733:', 733, 2, true);

INSERT INTO public.handled (body) VALUES ('consumed');
INSERT INTO public.handled (body) VALUES ('taken');

INSERT INTO public.orders (id, note, card) VALUES (1, 'shipped', 'secret');
INSERT INTO public.orders (id, note, card) VALUES (2, 'numbered', 'secret');
INSERT INTO public.orders (id, note, card) VALUES (3, 'pending', 'secret');

SELECT pg_catalog.setval('parley.ops_serial_seq', 2, true);

SELECT pg_catalog.setval('parley.outbox_id_seq', 10, true);

SELECT pg_catalog.setval('parley.watch_order', 5, true);

ALTER TABLE ONLY parley.catalog
    ADD CONSTRAINT catalog_pkey PRIMARY KEY (single);

ALTER TABLE ONLY parley.changed
    ADD CONSTRAINT changed_pkey PRIMARY KEY (serial);

ALTER TABLE ONLY parley.contracts
    ADD CONSTRAINT contracts_pkey PRIMARY KEY (message_type, contract);

ALTER TABLE ONLY parley.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (slot);

ALTER TABLE ONLY parley.coverage
    ADD CONSTRAINT coverage_pkey PRIMARY KEY (single);

ALTER TABLE ONLY parley.doubts
    ADD CONSTRAINT doubts_pkey PRIMARY KEY (id);

ALTER TABLE ONLY parley.hash_key
    ADD CONSTRAINT hash_key_pkey PRIMARY KEY (single);

ALTER TABLE ONLY parley.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id);

ALTER TABLE ONLY parley.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (lane, "position");

ALTER TABLE ONLY parley.ops
    ADD CONSTRAINT ops_pkey PRIMARY KEY (message, serial);

ALTER TABLE ONLY parley.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (lane, id);

ALTER TABLE ONLY parley.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (single);

ALTER TABLE ONLY parley.pruned
    ADD CONSTRAINT pruned_pkey PRIMARY KEY (relation);

ALTER TABLE ONLY parley.refused
    ADD CONSTRAINT refused_pkey PRIMARY KEY (id);

ALTER TABLE ONLY parley.relay
    ADD CONSTRAINT relay_pkey PRIMARY KEY (single);

ALTER TABLE ONLY parley.snapshots
    ADD CONSTRAINT snapshots_pkey PRIMARY KEY (relation);

ALTER TABLE ONLY parley.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (id);

ALTER TABLE ONLY parley.uncrashed
    ADD CONSTRAINT uncrashed_pkey PRIMARY KEY (single);

ALTER TABLE ONLY parley.unseen
    ADD CONSTRAINT unseen_pkey PRIMARY KEY (relation);

ALTER TABLE ONLY parley.watched
    ADD CONSTRAINT watched_pkey PRIMARY KEY (relation);

ALTER TABLE ONLY parley.watches
    ADD CONSTRAINT watches_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);

CREATE INDEX changed_relation_key_hash_xid_idx ON parley.changed USING btree (relation, key_hash, xid);

CREATE INDEX changed_seen_at_idx ON parley.changed USING btree (seen_at);

CREATE INDEX inbox_due_at_idx ON parley.inbox USING btree (due_at);

CREATE INDEX ops_queue_group_id_number_idx ON parley.ops USING btree (queue, group_id, number) WHERE (number IS NOT NULL);

CREATE INDEX refused_jsonb_hash_extended_waiting_idx ON parley.refused USING btree (jsonb_hash_extended((envelope - 'type'::text), (0)::bigint), waiting) WHERE ("position" IS NOT NULL);

CREATE INDEX refused_position_id_idx ON parley.refused USING btree ("position" NULLS FIRST, id) WHERE waiting;

CREATE INDEX tables_relation_idx ON parley.tables USING btree (relation);

CREATE INDEX watches_expires_at_idx ON parley.watches USING btree (expires_at);

CREATE INDEX watches_relation_idx ON parley.watches USING btree (relation) WHERE (NOT checked);

CREATE INDEX watches_relation_key_hash_idx ON parley.watches USING btree (relation, key_hash);

CREATE TRIGGER note_edit BEFORE DELETE OR UPDATE OR TRUNCATE ON parley.log FOR EACH STATEMENT WHEN ((current_setting('parley.capturing'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION parley.note_edit();

ALTER TABLE parley.log ENABLE ALWAYS TRIGGER note_edit;

CREATE TRIGGER note_edit BEFORE DELETE OR UPDATE OR TRUNCATE ON parley.outbox FOR EACH STATEMENT WHEN ((current_setting('parley.capturing'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION parley.note_edit();

ALTER TABLE parley.outbox ENABLE ALWAYS TRIGGER note_edit;

CREATE TRIGGER "0_parley_rows" AFTER INSERT OR DELETE OR UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION parley.record_change('{"names":{"card":"exclude"},"table":16385,"numbers":{"3":"exclude"},"columns":["id","note","card"]}');

ALTER TABLE public.orders ENABLE ALWAYS TRIGGER "0_parley_rows";

CREATE TRIGGER "0_parley_truncate" AFTER TRUNCATE ON public.orders FOR EACH STATEMENT EXECUTE FUNCTION parley.record_change();

ALTER TABLE public.orders ENABLE ALWAYS TRIGGER "0_parley_truncate";

CREATE TRIGGER parley_watch AFTER INSERT OR DELETE OR UPDATE ON public.orders FOR EACH ROW EXECUTE FUNCTION parley.note_change();

ALTER TABLE public.orders ENABLE ALWAYS TRIGGER parley_watch;

CREATE TRIGGER parley_watch_truncate AFTER TRUNCATE ON public.orders FOR EACH STATEMENT EXECUTE FUNCTION parley.note_change();

ALTER TABLE public.orders ENABLE ALWAYS TRIGGER parley_watch_truncate;

GRANT USAGE ON SCHEMA parley TO PUBLIC;

REVOKE ALL ON FUNCTION parley.answer(batch jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.begin_dialog(name text, to_service text, contract text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.body(message jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.build_answer(batch jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.cancel_timer(name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.cast_types() FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.changes_of(target regclass, hash bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.check_body(verb text, validation text, of_type text, form text, body bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.check_name(verb text, name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.check_type(verb text, of_contract text, initiator boolean, of_type text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.check_watchable(target regclass) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.check_watched(target regclass) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.column_name(target oid, number integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.columns(target oid) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.commit_durably() FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.conceal(image text, treatments jsonb, again boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.copy_catalog(document jsonb, digest text, encryption boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.current_message(verb text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.dialog_named(verb text, taken parley.inbox, name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.end_dialog(name text, error_code integer, description text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.end_key(from_service text, to_service text, key text, contract text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.enqueue(form text, body text, envelope jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.fire(watch uuid, source text, info text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.fire_watches(thorough boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.fits(ops bigint, dialogs bigint, bytes bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.forget(ids text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.grant_handler(grantee regrole) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.has_cast(of_type oid) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.has_read(target oid) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.hash(value text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.hash_key_of(target regclass, key jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.ids_of(batch jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.image_sql(target oid, whole text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.is_handle(name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.is_sound(function oid, type smallint, columns int2vector, conditional boolean, deferred boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.key_hash_sql(target oid, whole text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.key_of(target oid) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.last_position(of_lane text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.members(image text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.new_ops(of_message text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.note_change() FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.note_edit() FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.number_messages(most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.number_ops(batch jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.number_outbox(most bigint) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.partition_treatments(target oid, firing name, treatments jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.poll(OUT source text, OUT broker text, OUT stream text, OUT unnumbered boolean, OUT last_position bigint, OUT last_numbered_at timestamp with time zone, OUT watches_due boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.record_change() FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.record_message(message jsonb, by_relay boolean) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.record_op(verb text, taken parley.inbox, of_kind text, on_dialog text, fields jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.record_send(verb text, name text, form text, body bytea, of_type text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.refuse_unknown(verb text, kind text, name text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.removes(op parley.ops, message jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.reply(body jsonb, message_type text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.reply(body text, message_type text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.resolve_op(recorded parley.ops, is_new boolean, INOUT dialogs jsonb, OUT op jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.run(procedure regprocedure, batch jsonb, most integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.send(from_service text, to_service text, key text, body jsonb, message_type text, contract text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.send(from_service text, to_service text, key text, body text, message_type text, contract text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.send_on(name text, body jsonb, message_type text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.send_on(name text, body text, message_type text) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.send_refused() FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.set_timer(name text, after interval) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.shape_of(target oid) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.start_watching(target regclass) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.stop_old_capture() FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.take(message jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.take_snapshot(target regclass) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.treatments(target oid, rules jsonb, earlier jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.tree_of(target oid) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.trigger_argument(arguments bytea) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.unapplied(batch jsonb) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.unwatch(target regclass) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.value_of(value anyelement) FROM PUBLIC;

REVOKE ALL ON FUNCTION parley.watch(target regclass, service text, key jsonb, timeout interval) FROM PUBLIC;

