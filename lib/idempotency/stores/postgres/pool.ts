import type { EventEmitter } from 'node:events';
import type { Deadline } from '../../../shared/deadline.js';
import type { Row } from '../../core/store.js';
import { STORE_CALL_LIMIT_MS } from '../../core/times.js';
import { isFromStandby } from './errors.js';

export interface Connection {
  readonly processID?: number;
  query(query: string | object, values?: unknown[]): Promise<{ rows: Row[]; rowCount: number | null }>;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
  release(destroy?: boolean): void;
}

/** A `Pool` of `pg`. Described here, so that its types are not needed. */
export interface PostgresPool<Client = Connection> {
  readonly totalCount: number;
  connect(): Promise<Client>;
  connect(callback: never): void;
}

export interface Pool extends PostgresPool, EventEmitter {
  readonly options?: { readonly max: number; readonly password?: unknown };
  readonly ending: boolean;
  end(): Promise<void>;
}

const END_CHECK_MS = 250;
const ROLLBACK_MS = 1000;

// A broken connection also fails its query, where the error is handled. With no listener it would end the process.
const leaveToQuery = () => {};

/**
 * A pool with the settings and the `events` listeners of the app's pool, but with connections that no handler can hold.
 * They do not keep the process alive, and they close when the app ends its pool.
 */
export function copyOf(pool: Pool, events: readonly string[], limit = Number.POSITIVE_INFINITY): Pool {
  const { options } = pool;
  // What an app has put in the place of `connect`, such as a change of role, cannot be copied and must not be skipped.
  if (!options || Object.hasOwn(pool, 'connect')) return pool;
  const settings = {
    ...options,
    // `pg` hides it from a spread.
    password: options.password,
    min: 0,
    max: Math.min(limit, options.max),
    allowExitOnIdle: true,
    connectionTimeoutMillis: STORE_CALL_LIMIT_MS,
  };
  const copy: Pool = Reflect.construct(pool.constructor, [settings]).on('error', leaveToQuery);
  for (const event of events) copy.on(event, (...details) => pool.emit(event, ...details));
  // A pool has no event for its end.
  const check = setTimeout(() => {
    if (pool.ending && !copy.ending) void copy.end();
    else if (copy.totalCount > 0) check.refresh();
  }, END_CHECK_MS).unref();
  return copy.on('connect', () => check.refresh());
}

/** Lends a connection, and takes it back with no transaction open. */
export async function borrow<Result>(
  pool: Pool,
  deadline: Deadline,
  use: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  const connection = await pool.connect();
  const { release } = connection;
  // A handler may release its client out of habit, which would hand an open transaction to the next request.
  connection.release = () => {};
  connection.on('error', leaveToQuery);
  let isClean = false;
  try {
    const result = await deadline.bound(() => use(connection));
    isClean = true;
    return result;
  } catch (error) {
    // Work that ran out of time may still use the connection. After a failover, only a new one finds the new primary.
    if (Object(error).name === 'DeadlineError' || isFromStandby(error)) throw error;
    const [rollback] = await Promise.allSettled([
      deadline.within(ROLLBACK_MS).bound(() => connection.query('ROLLBACK')),
    ]);
    isClean = rollback.status === 'fulfilled';
    throw error;
  } finally {
    connection.off('error', leaveToQuery);
    // Closing the connection rolls back what is open, and keeps a transaction that timed out from committing later.
    release(!isClean);
  }
}
