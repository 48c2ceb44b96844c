-- The triggers that notice edits of the outbox and the log.
DO $$
DECLARE
    guarded text;
    hindrance text;
BEGIN
    -- Any other trigger or rule on these tables can swallow a change.
    FOR hindrance IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
        WHERE tgrelid IN ('parley.outbox'::regclass, 'parley.log'::regclass) AND NOT tgisinternal
        UNION ALL
        SELECT format('DROP RULE %I ON %s', rulename, ev_class::regclass) FROM pg_rewrite
        WHERE ev_class IN ('parley.outbox'::regclass, 'parley.log'::regclass)
    LOOP
        EXECUTE hindrance;
    END LOOP;
    FOREACH guarded IN ARRAY ARRAY['outbox', 'log'] LOOP
        EXECUTE format($create$
            CREATE TRIGGER note_edit BEFORE UPDATE OR DELETE OR TRUNCATE ON parley.%1$I FOR EACH STATEMENT
                WHEN (current_setting('parley.capturing', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION parley.note_edit();
            ALTER TABLE parley.%1$I ENABLE ALWAYS TRIGGER note_edit$create$, guarded);
    END LOOP;
END $$;
