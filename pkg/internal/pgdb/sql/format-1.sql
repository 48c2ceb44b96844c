CREATE SCHEMA IF NOT EXISTS parley;

-- One row. Locking this table is what gives one session at a time the right to number the outbox.
CREATE TABLE parley.capture (
    format integer NOT NULL DEFAULT 1,
    source text NOT NULL,
    broker text NOT NULL,
    stream uuid NOT NULL DEFAULT gen_random_uuid()
);

-- Applications only ever insert here. A row appears when its transaction commits, however late that is.
CREATE TABLE parley.outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    lane text NOT NULL DEFAULT 'changes',
    op text NOT NULL,
    schema_name text,
    table_name text,
    before text,
    after text,
    envelope jsonb,
    user_name text NOT NULL DEFAULT session_user,
    xid bigint NOT NULL DEFAULT txid_current(),
    made_at timestamptz NOT NULL DEFAULT clock_timestamp()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- Committed rows, numbered in each lane. The last row of a lane is never pruned.
CREATE TABLE parley.log (
    position bigint NOT NULL,
    numbered_at timestamptz NOT NULL,
    LIKE parley.outbox,
    PRIMARY KEY (lane, position)
);

CREATE TABLE parley.snapshots (relation regclass PRIMARY KEY, taken_at timestamptz NOT NULL DEFAULT now());

-- Messages that the broker would not take.
CREATE TABLE parley.refused (
    id bigint PRIMARY KEY,
    op text NOT NULL,
    envelope jsonb NOT NULL,
    body text NOT NULL,
    reason text NOT NULL,
    refused_at timestamptz NOT NULL DEFAULT now()
);

CREATE FUNCTION parley.enqueue(form text, body text, envelope jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF body IS NULL OR EXISTS (SELECT FROM jsonb_each_text(envelope) WHERE coalesce(length(value), 0) NOT BETWEEN 1 AND 256) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.send: the body cannot be null, and names and the key have 1 to 256 characters';
    END IF;
    IF octet_length(body) > 4194304 THEN
        RAISE program_limit_exceeded USING MESSAGE = format('parley.send: the body has %s bytes and the limit is 4194304', octet_length(body));
    END IF;
    INSERT INTO parley.outbox (lane, op, after, envelope) VALUES ('messages', form, body, envelope);
END $$;

CREATE FUNCTION parley.send(from_service text, to_service text, key text, body text,
        message_type text DEFAULT 'DEFAULT', contract text DEFAULT 'DEFAULT')
    RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT parley.enqueue('text', body,
        jsonb_build_object('from', from_service, 'to', to_service, 'key', key, 'type', message_type, 'contract', contract))
$$;

CREATE FUNCTION parley.send(from_service text, to_service text, key text, body jsonb,
        message_type text DEFAULT 'DEFAULT', contract text DEFAULT 'DEFAULT')
    RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT parley.enqueue('json', body::text,
        jsonb_build_object('from', from_service, 'to', to_service, 'key', key, 'type', message_type, 'contract', contract))
$$;

CREATE FUNCTION parley.send_refused() RETURNS bigint LANGUAGE sql AS $$
    WITH taken AS (DELETE FROM parley.refused RETURNING *), sent AS (
        INSERT INTO parley.outbox (lane, op, after, envelope) SELECT 'messages', op, body, envelope FROM taken ORDER BY id RETURNING 1
    )
    SELECT count(*) FROM sent
$$;

-- Anyone may name parley.send, and only those who are granted it may call it.
GRANT USAGE ON SCHEMA parley TO PUBLIC;
REVOKE ALL ON FUNCTION parley.enqueue, parley.send_refused,
    parley.send(text, text, text, text, text, text), parley.send(text, text, text, jsonb, text, text) FROM PUBLIC;
