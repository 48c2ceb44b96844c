-- The relay's part of format 2.

-- One row. Locking this table gives one session at a time the right to send messages.
CREATE TABLE parley.relay (single boolean PRIMARY KEY DEFAULT true CHECK (single), database text);
INSERT INTO parley.relay DEFAULT VALUES;

-- A relay must find its messages behind any number of changes that wait for capture.
-- A second index would slow every captured write.
ALTER TABLE parley.outbox DROP CONSTRAINT outbox_pkey, ADD PRIMARY KEY (lane, id);

-- A row with a position holds back the later messages of its key. A waiting row is sent once no refused one is ahead of it.
ALTER TABLE parley.refused ADD position bigint, ADD waiting boolean NOT NULL DEFAULT false, ADD outbox_id text;
CREATE INDEX ON parley.refused (jsonb_hash_extended(envelope - 'type', 0), waiting) WHERE position IS NOT NULL;
CREATE INDEX ON parley.refused (position NULLS FIRST, id) WHERE waiting;

-- The relay's copy of the instance's catalog, which the verbs check against. It has no row until a relay has run.
CREATE TABLE parley.catalog (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    digest text NOT NULL,
    encryption boolean NOT NULL,
    services text[] NOT NULL
);
CREATE TABLE parley.contracts (
    contract text,
    message_type text,
    sent_by text NOT NULL,
    validation text NOT NULL,
    PRIMARY KEY (message_type, contract)
);

-- The messages that have been handled, until the broker is known to have consumed them.
CREATE TABLE parley.inbox (
    id text PRIMARY KEY,
    kind text NOT NULL,
    service text NOT NULL,
    handle text,
    sequence bigint NOT NULL,
    enqueued_at timestamptz NOT NULL,
    dialog text,
    contract text,
    initiator boolean NOT NULL,
    -- Only a group's timer, which has no handle, gets these.
    queue text,
    group_id text,
    xid bigint NOT NULL DEFAULT txid_current(),
    -- A relay checks its lease before it commits, so no late reader can take the message again once the row is gone.
    by_relay boolean NOT NULL,
    consumed boolean NOT NULL DEFAULT false,
    -- When the relay next asks the broker about the message or, if it is consumed, deletes the row.
    due_at timestamptz NOT NULL DEFAULT clock_timestamp() + interval '1 minute'
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
CREATE INDEX ON parley.inbox (due_at);

-- What the verbs have recorded. Dialog is a handle or @name, and null for a timer.
-- An answer gives each op a number in its group, and the group's checkpoint in the broker is the last number that it has applied.
CREATE TABLE parley.ops (
    message text NOT NULL,
    serial bigint GENERATED ALWAYS AS IDENTITY,
    kind text NOT NULL,
    dialog text,
    op jsonb NOT NULL,
    bytes integer NOT NULL,
    queue text,
    group_id text,
    number bigint,
    -- A dialog that the group had. It tells the group from a later one with the same id.
    member text,
    PRIMARY KEY (message, serial)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
CREATE INDEX ON parley.ops (queue, group_id, number) WHERE number IS NOT NULL;

-- The last number given to an op. Groups share these 65,536 counters by hash, so none needs pruning.
CREATE TABLE parley.counters (slot integer PRIMARY KEY, last bigint NOT NULL) WITH (fillfactor = 50);

-- Tables whose every change since a time is in parley.changed, for as long as they keep this shape.
CREATE TABLE parley.watched (relation regclass PRIMARY KEY, shape text NOT NULL, since timestamptz NOT NULL);

-- Orders a transaction's own changes and watches.
CREATE SEQUENCE parley.watch_order;

CREATE TABLE parley.watches (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    relation regclass NOT NULL,
    table_name text NOT NULL,
    key jsonb,
    key_hash bigint,
    service text NOT NULL,
    expires_at timestamptz NOT NULL,
    -- The since of parley.watched. It is null if the caller may have missed a change already.
    watched_since timestamptz,
    began_at timestamptz NOT NULL DEFAULT now(),
    snapshot txid_snapshot NOT NULL,
    xid bigint NOT NULL DEFAULT txid_current(),
    serial bigint NOT NULL DEFAULT nextval('parley.watch_order'),
    checked boolean NOT NULL DEFAULT false
);
CREATE INDEX ON parley.watches (relation, key_hash);
CREATE INDEX ON parley.watches (expires_at);
CREATE INDEX ON parley.watches (relation) WHERE NOT checked;

-- The last minute's changes of watched tables. A null hash stands for every key. A change has committed before its seen_at.
CREATE TABLE parley.changed (
    serial bigint PRIMARY KEY DEFAULT nextval('parley.watch_order'),
    relation regclass NOT NULL,
    key_hash bigint,
    op text NOT NULL,
    xid bigint NOT NULL DEFAULT txid_current(),
    seen_at timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);
CREATE INDEX ON parley.changed (relation, key_hash, xid);
CREATE INDEX ON parley.changed (seen_at);

-- The latest change that has been pruned from parley.changed. Locking this table gives one session at a time the right to fire watches.
CREATE TABLE parley.pruned (relation regclass PRIMARY KEY, seen_at timestamptz NOT NULL);
