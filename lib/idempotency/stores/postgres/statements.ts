import { unicodeEscape } from '../../../shared/unicode-escape.js';
import type { NewRecord } from '../../core/record.js';
import type { Put, Row, Taken } from '../../core/store.js';
import { contentOf, takenBy } from '../content.js';

// Whole milliseconds, so that the server and the core agree on the moment at which a record expires.
const NOW = "date_trunc('milliseconds', statement_timestamp())";
const milliseconds = (time: string) => `round(extract(epoch FROM ${time}) * 1000)`;
export const fromNow = (durationMs: string | number) => `${NOW} + ${durationMs} * interval '1 millisecond'`;

// One column of text, which the driver's binary mode leaves as it is. `text` cannot hold all that a response can.
const SNAPSHOT = `concat_ws(E'\\t', ${milliseconds(NOW)}, ${milliseconds('held.lease_ends_at')},
  ${milliseconds('held.expires_at')}, held.content, encode(held.response, 'hex'))`;

export function takenOf(row: Row | undefined): Taken {
  const [now, leaseEndsAtMs, expiresAtMs, content, response] = String(row?.snapshot).split('\t');
  return takenBy(content, response && Buffer.from(response, 'hex').toString(), { now, leaseEndsAtMs, expiresAtMs });
}

/** So that a database of any encoding takes it. */
export const asciiContentOf = (record: NewRecord): string => contentOf(record).replace(/[\x7f-\uffff]/g, unicodeEscape);

export const CLEAN_UP_BATCH = 1000;

/** A name that needs no escaping, and leaves room for the index's suffix within PostgreSQL's 63 bytes. */
export const TABLE_NAME = /^([a-z_][a-z0-9_]{0,62}\.)?[a-z_][a-z0-9_]{0,51}$/;

export const quoted = (name: string): string => `"${name.replace('.', '"."')}"`;

export const schemaOf = (name: string): string => `CREATE TABLE IF NOT EXISTS ${quoted(name)} (
  id text COLLATE "C" PRIMARY KEY,
  owner text NOT NULL,
  revision integer NOT NULL,
  content json NOT NULL,
  response bytea,
  lease_ends_at timestamptz NOT NULL,
  expires_at timestamptz NOT NULL
);
CREATE INDEX IF NOT EXISTS "${name.split('.').at(-1)}_expires_at" ON ${quoted(name)} (expires_at);
`;

/** The values of the statement `put`. Contents and responses go as one run of bytes, which needs no escaping. */
export function valuesOf(puts: readonly Put[]): unknown[] {
  const parts: Buffer[] = [];
  let position = 1;
  function add(text: string | undefined) {
    if (text === undefined) return [null, null];
    const bytes = Buffer.from(text);
    parts.push(bytes);
    position += bytes.length;
    return [position - bytes.length, bytes.length];
  }
  const rows = puts.map(({ record, expected }) => {
    const { id, owner, revision, leaseMs, lifeMs } = record;
    const condition = expected.kind === 'owned' ? [expected.owner, expected.maxRevision] : [null, null];
    const texts = [...add(asciiContentOf(record)), ...add(record.response)];
    return [id, owner, revision, leaseMs, lifeMs, ...condition, ...texts];
  });
  return [...(rows[0] ?? []).map((_, column) => rows.map((row) => row[column])), Buffer.concat(parts)];
}

const COLUMNS = 'owner, revision, content, response, lease_ends_at, expires_at';
const columnsOf = (row: string) => COLUMNS.replace(/\w+/g, `${row}.$&`);
const IS_OWNED = 'held.owner = put.expected_owner AND held.revision <= put.max_revision AND held.response IS NULL';

// A key that is confirmed before it is on disk could be lost after its handler has run.
const DURABLY = "set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)";

/**
 * Gives a row for each put that was `written` (with no snapshot), or that met a record which it did not expect. A put
 * gets no row if a rival committed while the statement ran: only the next statement can see that rival's record.
 *
 * It looks before it writes, so a replay is a plain read. `= ANY` keeps a prepared plan on the index as the table grows.
 */
const putOf = (table: string, settings: string) => `
  WITH put AS (
    SELECT put.id, put.owner, put.revision, expected_owner, max_revision,
      convert_from(substr($12::bytea, content_start, content_length), 'UTF8')::json AS content,
      substr($12, response_start, response_length) AS response,
      ${fromNow('lease_ms')} AS lease_ends_at, ${fromNow('life_ms')} AS expires_at,
      CASE WHEN CASE WHEN expected_owner IS NULL THEN held.expires_at > ${NOW} ELSE (${IS_OWNED}) IS NOT TRUE END
        THEN ${SNAPSHOT} END AS snapshot
    FROM unnest($1::text[], $2::text[], $3::int[], $4::float8[], $5::float8[], $6::text[], $7::float8[],
        $8::int[], $9::int[], $10::int[], $11::int[])
      AS put (id, owner, revision, lease_ms, life_ms, expected_owner, max_revision,
        content_start, content_length, response_start, response_length)
    LEFT JOIN LATERAL (SELECT * FROM ${table} WHERE id = put.id LIMIT 1) AS held ON true
    WHERE (SELECT ${settings}) IS NOT NULL
  ), inserted AS (
    INSERT INTO ${table} AS held (id, ${COLUMNS})
    SELECT id, ${COLUMNS} FROM put WHERE snapshot IS NULL AND expected_owner IS NULL
    ON CONFLICT (id) DO UPDATE SET (${COLUMNS}) = (${columnsOf('excluded')}) WHERE held.expires_at <= ${NOW}
    RETURNING id
  ), updated AS (
    UPDATE ${table} AS held SET (${COLUMNS}) = (${columnsOf('put')}) FROM put
    WHERE snapshot IS NULL AND held.id = put.id AND held.id = ANY ($1) AND ${IS_OWNED}
    RETURNING held.id
  )
  SELECT id, snapshot FROM put WHERE snapshot IS NOT NULL
  UNION ALL SELECT id, NULL FROM inserted UNION ALL SELECT id, NULL FROM updated`;

/** The store's SQL for a table with this quoted name. */
export const statementsFor = (table: string) => ({
  get: `SELECT ${SNAPSHOT} AS snapshot FROM (SELECT) AS always LEFT JOIN ${table} AS held ON id = $1`,
  // Waiting for a locked record would stall the other puts of its statement, and those that need its connection.
  put: putOf(table, `${DURABLY} || set_config('lock_timeout', '20', true)`),
  putBeforeWrites: putOf(table, DURABLY),
  // The lock makes PostgreSQL check the expiry again, so a key that has just been used anew is kept.
  deleteExpired: `
    DELETE FROM ${table} WHERE id = ANY (ARRAY(
      SELECT id FROM ${table} WHERE expires_at <= ${NOW} LIMIT ${CLEAN_UP_BATCH} FOR UPDATE SKIP LOCKED
    )) RETURNING 1`,
});

export type Statements = ReturnType<typeof statementsFor>;
