import type { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import type { Put } from '../../core/store.js';
import { STORE_CALL_LIMIT_MS } from '../../core/times.js';
import { classified, isLostRace } from './errors.js';
import type { Location } from './key-table.js';
import { borrow, type Connection, type Pool } from './pool.js';
import { asciiContentOf, fromNow } from './statements.js';

/** Call it inside your ORM's transaction. `client` goes to the handler, and `execute` runs SQL in that transaction. */
export type Run<Client> = (client: Client, execute: (sql: string) => PromiseLike<unknown>) => Promise<void>;

/** Opens a transaction and calls `run` in it. Commits when `run` resolves, and rolls back when it rejects. */
export type Begin<Client> = (run: Run<Client>) => PromiseLike<unknown>;

// The server ends the transaction of a process that has frozen, and so frees its locks for the next attempt.
const OPEN = "SET LOCAL idempotency.transaction = 'open'; SET LOCAL idle_in_transaction_session_timeout = '30s'";

const literal = (text: string) => `convert_from(decode('${Buffer.from(text).toString('hex')}', 'hex'), 'UTF8')`;

/**
 * Fails unless the transaction is still open and the key is still this attempt's. It has no parameters and no result,
 * because each ORM has its own form for those. The handler may have changed the role.
 */
function closing({ table, role }: Location, put: Put | undefined): string {
  const save =
    put?.expected.kind === 'owned' &&
    `IF pg_has_role(session_user, ${role}, 'member') THEN PERFORM set_config('role', ${role}, true); END IF;
    UPDATE ${table} SET revision = ${put.record.revision}, content = ${literal(asciiContentOf(put.record))}::json,
      lease_ends_at = ${fromNow(put.record.leaseMs)}, expires_at = ${fromNow(put.record.lifeMs)}
    WHERE id = ${literal(put.record.id)} AND owner = ${literal(put.expected.owner)}
      AND revision <= ${put.expected.maxRevision} AND response IS NULL;
    IF NOT FOUND THEN RAISE 'the transaction does not see its key. It must run in the database of the store'; END IF;
    PERFORM set_config('role', handler_role, true), set_config('idle_in_transaction_session_timeout', '3s', true);`;
  return `DO $close$ DECLARE handler_role text = current_setting('role'); BEGIN
    IF current_setting('idempotency.transaction', true) IS DISTINCT FROM 'open' THEN
      RAISE 'the step cannot be saved outside its transaction. Send no COMMIT or ROLLBACK, and let execute use the transaction';
    END IF;
    ${save || ''}
  END $close$`;
}

/** A transaction of `pg`. The handler's queries take as long as they need, and the store's own are bounded. */
export function beginOn(pool: Pool, deadline: Deadline): Begin<Connection> {
  return (run) =>
    borrow(pool, deadline, async (connection) => {
      const execute = (sql: string) => deadline.within(STORE_CALL_LIMIT_MS).bound(() => connection.query(sql));
      await execute('BEGIN');
      await run(connection, execute);
      await execute('COMMIT');
    });
}

/** Runs `work` and makes its put in one transaction. The put comes last, so the key is locked only for the commit. */
export async function runTransaction(
  begin: Begin<unknown>,
  location: Location,
  deadline: Deadline,
  work: (client: unknown) => Promise<Put | undefined>,
): Promise<void> {
  for (let round = 0; ; round++) {
    let stage = 'opening' as 'opening' | 'work' | 'closing' | 'commit';
    try {
      await begin(async (client, execute) => {
        const opened = execute(OPEN);
        if (typeof opened?.then !== 'function') throw new TypeError('execute must return the promise of its query');
        await opened;
        stage = 'work';
        const put = await work(client);
        stage = 'closing';
        await deadline.bound(async () => execute(closing(location, put)));
        stage = 'commit';
      });
      if (stage === 'commit') return;
      throw new PermanentStoreError('postgresStore: option "transaction" must await run, and let its error pass.');
    } catch (error) {
      if (!isLostRace(error, round)) throw stage === 'work' ? error : classified(error);
      await deadline.backOff(round);
    }
  }
}
