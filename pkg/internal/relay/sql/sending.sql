-- Sending by key, from any transaction.

CREATE FUNCTION parley.end_key(from_service text, to_service text, key text, contract text DEFAULT 'DEFAULT') RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM unnest(ARRAY[from_service, to_service, key, contract]) name
        WHERE coalesce(length(name), 0) NOT BETWEEN 1 AND 256) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.end_key: names and the key have 1 to 256 characters';
    END IF;
    PERFORM parley.enqueue('end', '', jsonb_build_object('from', from_service, 'to', to_service, 'key', key, 'contract', contract));
END $$;

-- The messages stay in the table until they are sent, so that later ones of their keys cannot overtake them.
CREATE OR REPLACE FUNCTION parley.send_refused() RETURNS bigint LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH released AS (UPDATE parley.refused SET waiting = true WHERE NOT waiting)
    SELECT count(*) FROM parley.refused
$$;

-- Moves committed messages to the log. Changes are left to capture, which must look at the catalog before it numbers any.
CREATE FUNCTION parley.number_messages(most integer) RETURNS void LANGUAGE plpgsql
    SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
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

-- All that an idle relay asks at each poll.
CREATE FUNCTION parley.poll(OUT source text, OUT broker text, OUT stream text, OUT unnumbered boolean, OUT last_position bigint,
        OUT last_numbered_at timestamptz, OUT watches_due boolean)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'the database is a standby';
    END IF;
    SELECT c.source, c.broker, c.stream INTO source, broker, stream FROM parley.capture c;
    SELECT position, numbered_at INTO last_position, last_numbered_at FROM parley.log
        WHERE lane = 'messages' ORDER BY position DESC LIMIT 1;
    unnumbered := (SELECT id FROM parley.outbox WHERE lane = 'messages' ORDER BY id LIMIT 1) IS NOT NULL;
    watches_due := EXISTS (SELECT FROM parley.changed WHERE seen_at IS NULL) OR EXISTS (SELECT FROM parley.watches WHERE NOT checked)
        OR EXISTS (SELECT FROM parley.watches WHERE expires_at <= now());
END $$;

CREATE FUNCTION parley.copy_catalog(document jsonb, digest text, encryption boolean) RETURNS void LANGUAGE plpgsql AS $$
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
