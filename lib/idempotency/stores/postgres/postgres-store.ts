import { Deadline } from '../../../shared/deadline.js';
import { checkOptions, FUNCTION, type Rule } from '../../core/rules.js';
import type { Store } from '../../core/store.js';
import { STORE_CALL_LIMIT_MS } from '../../core/times.js';
import { gatherPuts } from '../gather.js';
import { retrying } from './errors.js';
import { keyTableOn, putMany, putOne, type Query, queryOn } from './key-table.js';
import { borrow, type Connection, copyOf, type Pool, type PostgresPool } from './pool.js';
import { CLEAN_UP_BATCH, quoted, schemaOf, TABLE_NAME, takenOf } from './statements.js';
import { type Begin, beginOn, runTransaction } from './transaction.js';
import { commitIfWritten, makeWrites, type SqlWrite } from './writes.js';

export interface PostgresStoreOptions<Client = Connection> {
  /**
   * The key table, with or without its schema.
   * @default 'idempotency_keys'
   */
  readonly table?: string;
  /**
   * Opens a transaction of your ORM for `operation.transaction`, and calls `run` in it.
   * @default a transaction of `pg`
   */
  readonly transaction?: Begin<Client>;
}

export interface PostgresStore<Client = Connection> extends Store<SqlWrite<Client>> {
  transact: NonNullable<Store<SqlWrite<Client>>['transact']>;
  /** Creates the key table unless it exists. Several processes may call it at once. */
  createTable(): Promise<void>;
  /** Deletes expired keys in small batches, and returns their number. They only take space: nothing replays them. */
  deleteExpired(): Promise<number>;
}

const DEFAULT_TABLE = 'idempotency_keys';
const TABLE: Rule = [
  'a name such as "idempotency_keys" or "billing.keys": up to 52 lower-case letters, digits and underscores',
  (value) => typeof value === 'string' && TABLE_NAME.test(value),
];

/** The SQL that creates the key table, for your own migrations. */
export function postgresSchema(options: Pick<PostgresStoreOptions, 'table'> = {}): string {
  checkOptions('postgresSchema', options, { table: TABLE });
  return schemaOf(options.table ?? DEFAULT_TABLE);
}

/** Keeps keys in PostgreSQL. It opens connections of its own with the settings of `pool`, until you end `pool`. */
export function postgresStore<Client>(
  pool: PostgresPool<unknown>,
  options: PostgresStoreOptions<Client> & { readonly transaction: Begin<Client> },
): PostgresStore<Client>;
export function postgresStore<Client>(
  pool: PostgresPool<Client>,
  options?: PostgresStoreOptions<Client>,
): PostgresStore<Client>;
export function postgresStore(
  pool: PostgresPool<unknown>,
  options: PostgresStoreOptions<unknown> = {},
): PostgresStore<unknown> {
  if (!isPool(pool)) throw new TypeError('postgresStore: give it a Pool of the package pg.');
  checkOptions('postgresStore', options, { table: TABLE, transaction: FUNCTION });
  const { table = DEFAULT_TABLE } = options;
  const keys = keyTableOn(pool, quoted(table));
  const handlers = copyOf(pool, ['connect', 'acquire', 'release']);

  const onKeys = <Result>(deadline: Deadline, call: (query: Query) => Promise<Result>) =>
    retrying(deadline, () => keys.use(deadline, call));

  const putWithoutWrites = gatherPuts({
    maxSize: 100,
    maxInFlight: 2,
    putOne: (put, deadline) => onKeys(deadline, (query) => putOne(query, 'put', put)),
    putMany: (puts, deadline) => keys.use(deadline, (query) => putMany(query, 'put', puts)),
  });

  return {
    get: async (id, deadline) => takenOf((await onKeys(deadline, (query) => query('get', [id])))[0]),

    put(record, expected, writes, deadline) {
      if (writes.length === 0) return putWithoutWrites({ record, expected }, deadline);
      return retrying(deadline, async () => {
        const location = await keys.locate(deadline);
        return commitIfWritten(handlers, deadline, async (connection) => {
          const result = await putOne(queryOn(connection, location), 'putBeforeWrites', { record, expected });
          return result.kind === 'written' ? makeWrites(connection, writes) : result;
        });
      });
    },

    transact: (writes, deadline) =>
      retrying(deadline, () => commitIfWritten(handlers, deadline, (connection) => makeWrites(connection, writes))),

    async transaction(work, deadline) {
      const location = await retrying(deadline, () => keys.locate(deadline.within(STORE_CALL_LIMIT_MS)));
      return runTransaction(options.transaction ?? beginOn(handlers, deadline), location, deadline, work);
    },

    async createTable() {
      // Even with IF NOT EXISTS, CREATE needs the right to create, and two at once can both find no table.
      const create = `DO $$ BEGIN IF to_regclass('${quoted(table)}') IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('idempotent-payments schema')); ${schemaOf(table)} END IF; END $$`;
      await retrying(Deadline.of(), () => borrow(keys.pool, Deadline.of(), (connection) => connection.query(create)));
    },

    async deleteExpired() {
      let total = 0;
      for (;;) {
        const { length } = await onKeys(Deadline.of(), (query) => query('deleteExpired', []));
        total += length;
        if (length < CLEAN_UP_BATCH) return total;
      }
    },
  };
}

// A lone client has `connect` too, and would mix the transactions of concurrent requests.
const isPool = (pool: PostgresPool<unknown>): pool is Pool => typeof pool?.totalCount === 'number';
