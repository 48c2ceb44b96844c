-- What a handler calls after parley.take. Each verb checks an op, and records it under the message that is being handled.
--
-- The inbox is often empty when a plan is made, and large soon after, so the functions that search it rule out a scan.

CREATE FUNCTION parley.body(message jsonb) RETURNS bytea LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(decode(message ->> 'base64', 'base64'), convert_to(coalesce(message ->> 'text', (message -> 'json')::text, ''), 'UTF8'))
$$;

-- The setting only points at the row, so that it cannot name a message of another transaction.
CREATE FUNCTION parley.current_message(verb text) RETURNS parley.inbox LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    taken parley.inbox;
BEGIN
    SELECT * INTO taken FROM parley.inbox WHERE id = current_setting('parley.message', true) AND xid = txid_current();
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('parley.%s: no message is being handled', verb),
            HINT = 'Call it in a queue''s procedure, or between parley.take returning true and parley.answer, in one transaction.';
    END IF;
    RETURN taken;
END $$;

-- Whether ops are sure to fit one commit of the broker: 1,000 ops, 75 items and 5.5 MiB.
CREATE FUNCTION parley.fits(ops bigint, dialogs bigint, bytes bigint) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT ops < 1000 AND 5 * dialogs + 2 * (bytes / 524288) <= 75 AND bytes <= 5700000
$$;

CREATE FUNCTION parley.record_op(verb text, taken parley.inbox, of_kind text, on_dialog text, fields jsonb) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- The broker measures a request as it would be within a JSON string.
    INSERT INTO parley.ops (message, kind, dialog, op, bytes)
    VALUES (taken.id, of_kind, on_dialog, fields, octet_length(convert_to(to_json(fields::text)::text, 'UTF8')) + 40);
    IF NOT (SELECT parley.fits(count(*), count(DISTINCT dialog), sum(bytes)) FROM parley.ops WHERE message = taken.id) THEN
        RAISE program_limit_exceeded USING MESSAGE = format('parley.%s: the ops of one message no longer fit one commit', verb),
            HINT = 'One message can lead to 999 ops on 15 dialogs, and to 4 MiB of bodies on 11.';
    END IF;
END $$;

CREATE FUNCTION parley.check_name(verb text, name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF coalesce(octet_length(convert_to(name, 'UTF8')), 0) NOT BETWEEN 1 AND 64 OR name ~ '[\x01-\x1f\x7f-\x9f]' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('parley.%s: a name has 1 to 64 bytes and no control character', verb);
    END IF;
END $$;

-- A name in the form of a handle is a handle.
CREATE FUNCTION parley.is_handle(name text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT name ~ '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$'
$$;

-- The handle or @name that a verb means. A null name is the message's dialog.
CREATE FUNCTION parley.dialog_named(verb text, taken parley.inbox, name text) RETURNS text LANGUAGE plpgsql AS $$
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

CREATE FUNCTION parley.refuse_unknown(verb text, kind text, name text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM parley.catalog) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('parley.%s: the database has no copy of the catalog yet', verb),
            HINT = 'Start parley postgres relay, which keeps one.';
    END IF;
    RAISE undefined_object USING MESSAGE = format('parley.%s: %s %s is not in the catalog', verb, kind, coalesce(to_json(name), 'null'));
END $$;

-- Returns the type's validation. A null contract or side is not known yet, and then any will do.
CREATE FUNCTION parley.check_type(verb text, of_contract text, initiator boolean, of_type text) RETURNS text LANGUAGE plpgsql AS $$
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

CREATE FUNCTION parley.check_body(verb text, validation text, of_type text, form text, body bytea) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF body IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('parley.%s: the body cannot be null', verb);
    ELSIF length(body) > 4194304 THEN
        RAISE program_limit_exceeded
            USING MESSAGE = format('parley.%s: the body has %s bytes and the limit is 4194304', verb, length(body));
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

CREATE FUNCTION parley.record_send(verb text, name text, form text, body bytea, of_type text) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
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

CREATE FUNCTION parley.reply(body text, message_type text DEFAULT 'DEFAULT') RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM parley.record_send('reply', NULL, 'text', convert_to(body, 'UTF8'), message_type);
END $$;

CREATE FUNCTION parley.reply(body jsonb, message_type text DEFAULT 'DEFAULT') RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM parley.record_send('reply', NULL, 'json', convert_to(body::text, 'UTF8'), message_type);
END $$;

-- A null name must not stand for the message's dialog here, since a lookup that found nothing would then misdirect the message.
CREATE FUNCTION parley.send_on(name text, body text, message_type text DEFAULT 'DEFAULT') RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM parley.record_send('send_on', coalesce(name, ''), 'text', convert_to(body, 'UTF8'), message_type);
END $$;

CREATE FUNCTION parley.send_on(name text, body jsonb, message_type text DEFAULT 'DEFAULT') RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM parley.record_send('send_on', coalesce(name, ''), 'json', convert_to(body::text, 'UTF8'), message_type);
END $$;

CREATE FUNCTION parley.begin_dialog(name text, to_service text, contract text DEFAULT 'DEFAULT') RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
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

CREATE FUNCTION parley.end_dialog(name text DEFAULT NULL, error_code integer DEFAULT NULL, description text DEFAULT NULL) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken parley.inbox := parley.current_message('end_dialog');
    fields jsonb := '{"if_open": true}';
BEGIN
    IF error_code > 0 AND length(description) BETWEEN 1 AND 3000 THEN
        fields := fields || jsonb_build_object('error', jsonb_build_object('code', error_code, 'description', description));
    ELSIF error_code IS NOT NULL OR description IS NOT NULL THEN
        RAISE invalid_parameter_value
            USING MESSAGE = 'parley.end_dialog: an error has a code above 0 and a description of 1 to 3,000 characters';
    END IF;
    PERFORM parley.record_op('end_dialog', taken, 'end', parley.dialog_named('end_dialog', taken, name), fields);
END $$;

CREATE FUNCTION parley.set_timer(name text, after interval) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken parley.inbox := parley.current_message('set_timer');
    seconds double precision := extract(epoch FROM after);
BEGIN
    PERFORM parley.check_name('set_timer', name);
    IF seconds IS NULL OR seconds NOT BETWEEN 0 AND 2147483647 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'parley.set_timer: the delay is from 0 to 2,147,483,647 seconds';
    END IF;
    PERFORM parley.record_op('set_timer', taken, 'timer', NULL,
        jsonb_build_object('name', name, 'after_seconds', seconds, 'if_open', true));
END $$;

CREATE FUNCTION parley.cancel_timer(name text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    taken parley.inbox := parley.current_message('cancel_timer');
BEGIN
    PERFORM parley.check_name('cancel_timer', name);
    PERFORM parley.record_op('cancel_timer', taken, 'timer', NULL, jsonb_build_object('name', name, 'cancel', true));
END $$;

-- Runs with the caller's rights, so only the schema's owner can grant anything through it.
CREATE FUNCTION parley.grant_handler(grantee regrole) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('GRANT EXECUTE ON FUNCTION parley.take, parley.answer, parley.body, parley.reply(text, text), parley.reply(jsonb, text),
        parley.begin_dialog, parley.send_on(text, text, text), parley.send_on(text, jsonb, text), parley.end_dialog,
        parley.set_timer, parley.cancel_timer TO %s', grantee);
END $$;
