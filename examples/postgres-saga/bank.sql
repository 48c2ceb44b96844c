-- The bank's side of the saga. bank.py is the same handler in Python.

CREATE TABLE accounts (name text PRIMARY KEY, balance numeric NOT NULL);

-- A refund is an entry with a negative amount.
CREATE TABLE ledger (order_id integer NOT NULL, account text NOT NULL, amount numeric NOT NULL);
CREATE INDEX ON ledger (order_id);

CREATE FUNCTION charge(of_order integer, payer text, price numeric) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE accounts SET balance = balance - price WHERE name = payer AND balance >= price;
    IF FOUND THEN
        INSERT INTO ledger VALUES (of_order, payer, price);
    END IF;
    RETURN FOUND;
END $$;

CREATE FUNCTION refund(of_order integer) RETURNS void LANGUAGE sql AS $$
    SELECT charge(order_id, account, -amount) FROM ledger WHERE order_id = of_order AND amount > 0
$$;

CREATE PROCEDURE take_payment(message jsonb) LANGUAGE plpgsql AS $$
DECLARE
    body jsonb := message -> 'json';
BEGIN
    IF message ->> 'type' = 'Charge' THEN
        IF charge((body ->> 'order')::integer, body ->> 'account', (body ->> 'amount')::numeric) THEN
            PERFORM parley.reply('', 'Charged');
        ELSE
            PERFORM parley.reply('', 'Declined');
        END IF;
    ELSIF message ->> 'type' = 'Refund' THEN
        PERFORM refund((body ->> 'order')::integer);
    ELSE
        PERFORM parley.end_dialog();
    END IF;
END $$;
