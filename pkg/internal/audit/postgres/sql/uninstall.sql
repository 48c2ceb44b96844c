-- Nothing cascades, so an object of the user's that depends on these stops the removal.
DROP TABLE parley.capture, parley.outbox, parley.log, parley.snapshots, parley.refused, parley.progress, parley.coverage, parley.tables,
    parley.doubts, parley.unseen, parley.uncrashed, parley.hash_key;
DROP FUNCTION parley.enqueue, parley.send(text, text, text, text, text, text), parley.send(text, text, text, jsonb, text, text);
DO $$
BEGIN
    DROP SCHEMA parley;
EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN
    NULL;
END $$;
