import type { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import { type Put, type PutResult, type Row, WRITTEN } from '../../core/store.js';
import { borrow, type Connection, copyOf, type Pool } from './pool.js';
import { type Statements, statementsFor, takenOf, valuesOf } from './statements.js';

/** The table as a new connection finds it, so that a handler's `search_path` or role cannot lead elsewhere. */
export interface Location {
  readonly table: string;
  /** As an SQL literal. */
  readonly role: string;
  readonly statements: Statements;
}

export type Query = (statement: keyof Statements, values: unknown[]) => Promise<Row[]>;

const MAX_CONNECTIONS = 4;
const MAX_ROUNDS = 20;

// Programs often set their own parsers.
const types = { getTypeParser: () => String };

const LOCATE = `SELECT format('%s.%I', relnamespace::regnamespace, relname) AS table, quote_literal(current_user) AS role
  FROM pg_class WHERE oid = $1::regclass`;

// A pooler makes up the process id that it gives its clients, so this changes only a session that is the store's alone.
const TUNE = `SELECT set_config('plan_cache_mode', 'force_generic_plan', false), set_config('enable_seqscan', 'off', false),
  set_config('default_transaction_isolation', 'read committed', false) WHERE pg_backend_pid() = $1`;

export function queryOn(connection: Connection, { statements }: Location, { prepare = false } = {}): Query {
  return async (statement, values) => {
    const name = prepare ? `idempotency_${statement}` : undefined;
    return (await connection.query({ text: statements[statement], values, name, types })).rows;
  };
}

/** The connections for the store's own statements. No handler's code runs on them, so they are never held for long. */
export function keyTableOn(appPool: Pool, name: string) {
  const pool = copyOf(appPool, ['connect', 'acquire'], MAX_CONNECTIONS);
  const queries = new WeakMap<Connection, Query>();
  let location: Location | undefined;

  async function locateOn(connection: Connection): Promise<Location> {
    const [{ table, role } = {}] = (await connection.query({ text: LOCATE, values: [name], types })).rows;
    location ??= { table, role, statements: statementsFor(table) };
    return location;
  }

  async function setUp(connection: Connection): Promise<Query> {
    const prepare = pool !== appPool && (await connection.query(TUNE, [connection.processID])).rowCount === 1;
    const query = queryOn(connection, location ?? (await locateOn(connection)), { prepare });
    queries.set(connection, query);
    return query;
  }

  return {
    pool,
    use: <Result>(deadline: Deadline, call: (query: Query) => Promise<Result>) =>
      borrow(pool, deadline, async (connection) => call(queries.get(connection) ?? (await setUp(connection)))),
    locate: async (deadline: Deadline) => location ?? borrow(pool, deadline, locateOn),
  };
}

type PutStatement = 'put' | 'putBeforeWrites';

/** The results of one statement for `puts`, in their order. One that met a rival's commit has none. */
export async function putMany(query: Query, statement: PutStatement, puts: readonly Put[]) {
  const rows = new Map((await query(statement, valuesOf(puts))).map((row) => [row.id, row]));
  return puts.map(({ record }) => rows.get(record.id)).map((row) => row && (row.snapshot ? takenOf(row) : WRITTEN));
}

export async function putOne(query: Query, statement: PutStatement, put: Put): Promise<PutResult> {
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const [result] = await putMany(query, statement, [put]);
    if (result) return result;
  }
  throw new PermanentStoreError(
    'PostgreSQL neither writes this key nor shows it. Row security must let this role read and change every row of the key table.',
  );
}
