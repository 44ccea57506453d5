import type { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import type { Put, Row, Taken, Written } from '../../core/store.js';
import { STORE_CALL_LIMIT_MS } from '../../core/times.js';
import { borrow, type Connection, copyOf, type Pool } from './pool.js';
import { statementsFor, toSnapshot, valuesOf } from './statements.js';

/** The table as a new connection finds it, so that a handler's `search_path` or role cannot lead elsewhere. */
export interface Location extends ReturnType<typeof statementsFor> {
  readonly table: string;
  /** As an SQL literal. */
  readonly role: string;
}

export type Query = (text: string, values: unknown[]) => Promise<{ rows: Row[]; rowCount: number | null }>;

const MAX_CONNECTIONS = 4;
const MAX_ROUNDS = 20;

// Programs often set their own parsers.
const AS_TEXT = { getTypeParser: () => String };

const LOCATE = `SELECT format('%s.%I', relnamespace::regnamespace, relname) AS table, quote_literal(current_user) AS role
  FROM pg_class WHERE oid = $1::regclass`;

// A pooler makes up the process id that it gives its clients, so this changes only a session that is the store's alone.
const TUNE = `SELECT set_config('plan_cache_mode', 'force_generic_plan', false), set_config('enable_seqscan', 'off', false),
  set_config('default_transaction_isolation', 'read committed', false) WHERE pg_backend_pid() = $1`;

export const queryOn =
  (connection: Connection, nameOf?: (text: string) => string): Query =>
  (text, values) =>
    connection.query({ text, values, name: nameOf?.(text), types: AS_TEXT });

/** The connections for the store's own statements. No handler's code runs on them, so they are never held for long. */
export class KeyTable {
  readonly pool: Pool;
  private location: Location | undefined;
  private readonly queries = new WeakMap<Connection, Query>();
  private readonly names = new Map<string, string>();

  constructor(
    private readonly appPool: Pool,
    private readonly name: string,
  ) {
    const max = Math.min(MAX_CONNECTIONS, appPool.options?.max ?? 1);
    this.pool = copyOf(appPool, ['connect', 'acquire'], { max, connectionTimeoutMillis: STORE_CALL_LIMIT_MS });
  }

  use<Result>(deadline: Deadline, call: (query: Query, sql: Location) => Promise<Result>): Promise<Result> {
    return borrow(this.pool, deadline, async (connection) =>
      call(this.queries.get(connection) ?? (await this.setUp(connection)), this.location as Location),
    );
  }

  async locate(deadline: Deadline): Promise<Location> {
    return this.location ?? this.use(deadline, async (_query, location) => location);
  }

  private async setUp(connection: Connection): Promise<Query> {
    const unprepared = queryOn(connection);
    if (!this.location) {
      const [{ table, role } = {}] = (await unprepared(LOCATE, [this.name])).rows;
      this.location = { table, role, ...statementsFor(table) };
    }
    const isDirect = this.pool !== this.appPool && (await unprepared(TUNE, [connection.processID])).rowCount === 1;
    const query = isDirect ? queryOn(connection, (text) => this.nameOf(text)) : unprepared;
    this.queries.set(connection, query);
    return query;
  }

  private nameOf(text: string): string {
    const name = this.names.get(text) ?? `idempotency_${this.names.size}`;
    this.names.set(text, name);
    return name;
  }
}

/** The results of one statement for `puts`, in their order. One that met a rival's commit has none. */
export async function putMany(query: Query, text: string, puts: readonly Put[]) {
  const { rows } = await query(text, valuesOf(puts));
  const found = new Map(rows.map((row) => [row.id, row]));
  return puts.map(({ record }): Written | Taken | undefined => {
    const row = found.get(record.id);
    return row && (row.snapshot === null ? { kind: 'written' } : { kind: 'taken', ...toSnapshot(row) });
  });
}

export async function putOne(query: Query, text: string, put: Put): Promise<Written | Taken> {
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const [result] = await putMany(query, text, [put]);
    if (result) return result;
  }
  throw new PermanentStoreError(
    'PostgreSQL neither writes this key nor shows it. Row security must let this role read and change every row of the key table.',
  );
}
