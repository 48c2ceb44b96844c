-- The shop's side of an order saga. No table has a constraint against repeats, since no message is handled twice.

CREATE TABLE stock (item text PRIMARY KEY, price numeric NOT NULL, available integer NOT NULL);

-- One row for each order. Its conversation group holds the customer's dialog and the bank's.
CREATE TABLE sagas (group_id text PRIMARY KEY, order_id integer NOT NULL, item text NOT NULL, customer text NOT NULL, outcome text);

-- What the customers have been told.
CREATE TABLE outcomes (order_id integer NOT NULL, outcome text NOT NULL);

CREATE FUNCTION place_order(id integer, item text, account text, within interval DEFAULT '1 hour') RETURNS void LANGUAGE sql AS $$
    SELECT parley.send('Customer', 'Orders', 'order-' || id,
        jsonb_build_object('id', id, 'item', item, 'account', account, 'within', within), 'Order', 'Ordering')
$$;

CREATE PROCEDURE hear_outcome(message jsonb) LANGUAGE plpgsql AS $$
BEGIN
    IF message ->> 'kind' = 'message' THEN
        INSERT INTO outcomes VALUES ((message -> 'json' ->> 'id')::integer, message -> 'json' ->> 'outcome');
        PERFORM parley.end_key('Customer', 'Orders', message ->> 'key', 'Ordering');
    ELSE
        PERFORM parley.end_dialog();
    END IF;
END $$;

CREATE PROCEDURE finish(saga sagas, result text) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE sagas SET outcome = result WHERE group_id = saga.group_id;
    PERFORM parley.send_on(saga.customer, jsonb_build_object('id', saga.order_id, 'outcome', result), 'Outcome');
    IF result <> 'out of stock' THEN
        PERFORM parley.cancel_timer('deadline');
        PERFORM parley.end_dialog('pay');
        UPDATE stock SET available = available + 1 WHERE item = saga.item AND result <> 'confirmed';
    END IF;
END $$;

CREATE PROCEDURE take_order(message jsonb) LANGUAGE plpgsql AS $$
DECLARE
    body jsonb := message -> 'json';
    saga sagas;
    amount numeric;
BEGIN
    SELECT * INTO saga FROM sagas WHERE group_id = message ->> 'group';
    CASE
    WHEN message ->> 'type' = 'Order' THEN
        INSERT INTO sagas VALUES (message ->> 'group', (body ->> 'id')::integer, body ->> 'item', message ->> 'handle')
            RETURNING * INTO saga;
        UPDATE stock SET available = available - 1 WHERE item = saga.item AND available > 0 RETURNING price INTO amount;
        IF NOT FOUND THEN
            CALL finish(saga, 'out of stock');
            RETURN;
        END IF;
        PERFORM parley.begin_dialog('pay', 'Bank', 'Paying');
        PERFORM parley.send_on('pay', jsonb_build_object('order', saga.order_id, 'account', body -> 'account', 'amount', amount), 'Charge');
        PERFORM parley.set_timer('deadline', (body ->> 'within')::interval);
    WHEN message ->> 'type' = 'Charged' THEN
        CALL finish(saga, 'confirmed');
    WHEN message ->> 'type' = 'Declined' THEN
        CALL finish(saga, 'declined');
    WHEN message ->> 'kind' = 'timer' THEN
        -- The bank gets this after the charge, whenever that is.
        PERFORM parley.send_on('pay', jsonb_build_object('order', saga.order_id), 'Refund');
        CALL finish(saga, 'timed out');
    WHEN message ->> 'dialog' = 'pay' THEN
        CALL finish(saga, 'failed');
    ELSE
        PERFORM parley.end_dialog();
    END CASE;
END $$;
