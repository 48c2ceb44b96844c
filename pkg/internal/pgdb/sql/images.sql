-- The functions that turn a row into its image. Their callers set the search path.

-- A query of pg_attribute shows a repeatable-read transaction the columns of its first moment. These are today's.
CREATE OR REPLACE FUNCTION parley.column_name(target oid, number integer) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN has_column_privilege(target, number::smallint, 'SELECT') IS NOT NULL
        THEN (pg_identify_object_as_address('pg_class'::regclass, target, number)).object_names[3] END
$$;

CREATE OR REPLACE FUNCTION parley.columns(target oid) RETURNS TABLE (number integer, name text) LANGUAGE sql STABLE AS $$
    SELECT n, parley.column_name(target, n)
    FROM generate_series(1, coalesce((SELECT relnatts FROM pg_class WHERE oid = target AND xmax = 0), 1600)) n
    WHERE parley.column_name(target, n) IS NOT NULL
$$;

-- row_to_json runs a type's cast to json, which can fail, drop part of the value, or be anyone's code. hstore's does none of that.
CREATE OR REPLACE FUNCTION parley.cast_types() RETURNS SETOF oid LANGUAGE sql STABLE AS $$
    SELECT castsource FROM pg_cast c JOIN pg_proc f ON f.oid = c.castfunc
    WHERE c.oid >= 16384 AND casttarget = 'json'::regtype AND (f.prosrc, f.probin) IS DISTINCT FROM ('hstore_to_json', '$libdir/hstore')
$$;

CREATE OR REPLACE FUNCTION parley.has_cast(of_type oid) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF of_type < 16384 THEN
        RETURN false;
    END IF;
    RETURN of_type IN (SELECT parley.cast_types()) OR EXISTS (
        SELECT FROM pg_type t LEFT JOIN pg_attribute a ON a.attrelid = t.typrelid AND a.attnum > 0
        WHERE t.oid = of_type AND parley.has_cast(greatest(t.typbasetype, t.typelem, a.atttypid)));
END $$;

CREATE OR REPLACE FUNCTION parley.value_of(value anyelement) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF num_nulls(value) = 0 AND parley.has_cast(pg_typeof(value)) THEN
        RETURN to_json(format('%s', value));
    END IF;
    RETURN to_json(value);
END $$;

-- The expression for the image of the row that is written as whole.
CREATE OR REPLACE FUNCTION parley.image_sql(target oid, whole text) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT format('(SELECT row_to_json(image.*)::text FROM (SELECT %s) image)', string_agg(format(
            CASE WHEN a.atttypid < 16384 AND a.xmax = 0 THEN '(%s).%I' ELSE 'parley.value_of((%s).%I) AS %2$I' END, whole, c.name),
            ', ' ORDER BY c.number))
        FROM parley.columns(target) c LEFT JOIN pg_attribute a ON a.attrelid = target AND a.attnum = c.number);
END $$;

-- An image's columns, each with the text of its value.
CREATE OR REPLACE FUNCTION parley.members(image text) RETURNS TABLE (name text, value text, place bigint) LANGUAGE sql IMMUTABLE AS $$
    SELECT key, value::text, ordinality FROM json_each(image::json) WITH ORDINALITY WHERE image !~ E'\\\\u(0000|[dD])'
    UNION ALL
    -- A json column can hold escapes that json_each refuses, so they are disguised while it reads.
    SELECT key, replace(replace(value::text, E'\\/u', E'\\u'), E'\\//', E'\\/'), ordinality
    FROM json_each(replace(replace(image, E'\\/', E'\\//'), E'\\u', E'\\/u')::json) WITH ORDINALITY WHERE image ~ E'\\\\u(0000|[dD])'
$$;

-- HMAC-SHA256 of a JSON value's text. A string's quotes are left out, so a column keeps its hashes from bigint to text.
CREATE OR REPLACE FUNCTION parley.hash(value text) RETURNS text LANGUAGE plpgsql STABLE AS $$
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

-- treatments has "exclude" or "hash" by column name. Set again for an image that may have been concealed before.
CREATE OR REPLACE FUNCTION parley.conceal(image text, treatments jsonb, again boolean DEFAULT false) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT '{' || coalesce(string_agg(to_json(name)::text || ':' || CASE
            WHEN NOT treatments ? name OR value = 'null' OR again AND value ~ '^"hmac:[0-9a-f]{64}"$' THEN value
            ELSE parley.hash(value) END, ',' ORDER BY place), '') || '}'
        FROM parley.members(image) WHERE coalesce(treatments ->> name, 'hash') = 'hash');
END $$;

-- Applies rules to a table as it is now. A column is concealed if either its name or its number says so, and "exclude" wins.
CREATE OR REPLACE FUNCTION parley.treatments(target oid, rules jsonb, earlier jsonb DEFAULT '{}') RETURNS jsonb
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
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
