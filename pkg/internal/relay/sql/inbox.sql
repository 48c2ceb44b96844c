-- Taking messages and answering a batch.
--
-- The database's commit decides, and the broker's follows. After a crash between the two, the broker may offer the group's messages
-- in another order, or fewer of them. So an answer has all of the group's ops that the broker has not applied, in the order in
-- which they were recorded, whichever messages the batch holds. Its last op moves the group's checkpoint past them.

-- The broker consumes the message on the word of this commit, so the commit must outlast a crash and a failover.
CREATE FUNCTION parley.commit_durably() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- A second reader of the message waits here until the first has committed or rolled back.
CREATE FUNCTION parley.record_message(message jsonb, by_relay boolean) RETURNS boolean LANGUAGE plpgsql
    SET search_path = pg_catalog, pg_temp AS $$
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

CREATE FUNCTION parley.take(message jsonb) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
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

CREATE FUNCTION parley.ids_of(batch jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN ARRAY(SELECT jsonb_array_elements(batch -> 'messages') ->> 'id');
END $$;

-- The group's ops that the broker has not applied. Those of a message that an operator has skipped are left out.
CREATE FUNCTION parley.unapplied(batch jsonb) RETURNS SETOF parley.ops LANGUAGE plpgsql STABLE
    SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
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

-- The counter stays locked until the commit, so a group's ops become visible in the order of their numbers.
-- The clock and the checkpoint keep the numbers rising after a restore.
CREATE FUNCTION parley.number_ops(batch jsonb) RETURNS void LANGUAGE plpgsql AS $$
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

-- Whether an op takes a waiting message out of the queue, by ending its dialog or by setting or cancelling its timer.
CREATE FUNCTION parley.removes(op parley.ops, message jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT op.kind = 'end' AND (message -> 'handle' IS NULL OR op.dialog IN (message ->> 'handle', '@' || (message ->> 'dialog')))
        OR op.kind = 'timer' AND message -> 'handle' IS NULL AND op.op -> 'name' = message -> 'timer'
$$;

-- Checks an op against the group's dialogs, which it has by handle and by @name, and returns them as the op leaves them.
-- Only an op of this transaction can still be failed. An earlier one whose dialog has gone is left for the broker to drop on record.
CREATE FUNCTION parley.resolve_op(recorded parley.ops, is_new boolean, INOUT dialogs jsonb, OUT op jsonb) LANGUAGE plpgsql AS $$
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
            dialogs := (SELECT jsonb_object_agg(key, CASE value WHEN dialog THEN value || '{"ended": true}' ELSE value END)
                FROM jsonb_each(dialogs));
        END IF;
        op := op || jsonb_build_object('handle', coalesce(dialog ->> 'handle',
            CASE WHEN recorded.dialog LIKE '@%' THEN '00000000-0000-4000-8000-000000000000' ELSE recorded.dialog END));
    END IF;
    op := jsonb_build_object(recorded.kind, op);
END $$;

-- The answer, with as many messages' ops as fit one commit. Consumed counts the leading messages that were taken and whose ops it has.
CREATE FUNCTION parley.build_answer(batch jsonb) RETURNS jsonb LANGUAGE plpgsql
    SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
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

CREATE FUNCTION parley.answer(batch jsonb) RETURNS jsonb LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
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

CREATE FUNCTION parley.new_ops(of_message text) RETURNS SETOF parley.ops
    LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY SELECT * FROM parley.ops WHERE message = of_message AND number IS NULL;
END $$;

-- Calls a procedure for the first messages of a batch, and returns the answer. It keeps the connection's search path for the procedure.
CREATE FUNCTION parley.run(procedure regprocedure, batch jsonb, most integer) RETURNS jsonb LANGUAGE plpgsql AS $$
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
END $$;

-- Losing this commit does no harm, since the relay then asks the broker about the messages.
CREATE FUNCTION parley.forget(ids text[]) RETURNS void LANGUAGE plpgsql
    SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    WITH forgotten AS (DELETE FROM parley.inbox WHERE id = ANY (ids) AND (by_relay OR consumed) RETURNING id)
    DELETE FROM parley.ops WHERE message = ANY (ARRAY(SELECT id FROM forgotten));
END $$;
