import type { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import type { ConditionFailed, PutResult, WithClient, Written } from '../../core/store.js';
import { STORE_CALL_LIMIT_MS } from '../../core/times.js';
import { classified } from './errors.js';
import { borrow, type Connection, type Pool } from './pool.js';

/** One statement of the transaction that stores the response. If it affects no row, its condition has failed. */
export interface SqlWrite<Client = Connection> extends WithClient<Client> {
  readonly text: string;
  /** For `$1`, `$2` and so on. */
  readonly values?: readonly unknown[];
  /**
   * Lets the statement affect no row, as a DELETE of something that may not be there.
   * @default false
   */
  readonly allowNoRows?: boolean;
}

const TRANSACTION_CONTROL = /^\s*(begin|start|commit|end|rollback|abort)\b/i;

export async function makeWrites(
  connection: Connection,
  writes: readonly SqlWrite<unknown>[],
): Promise<Written | ConditionFailed> {
  for (const [index, write] of writes.entries()) {
    const name = `write ${index + 1}`;
    if (typeof write?.text !== 'string' || !Array.isArray(write.values ?? [])) {
      throw new PermanentStoreError(`With PostgreSQL a write is { text, values }, but ${name} is not.`);
    }
    if (TRANSACTION_CONTROL.test(write.text)) {
      throw new PermanentStoreError(`The store begins and ends the transaction itself. Remove ${name}.`);
    }
    // The extended protocol takes one statement, so none can hide a COMMIT or another's row count.
    const query = { text: write.text, values: [...(write.values ?? [])], queryMode: 'extended' };
    const { rowCount } = await connection.query(query).catch((error) => {
      throw classified(error, name);
    });
    if (rowCount === 0 && !write.allowNoRows) return { kind: 'conditionFailed', index, item: undefined };
  }
  return { kind: 'written' };
}

/** Commits what `write` did if it says `written`, and rolls it back otherwise. */
export function commitIfWritten<Result extends PutResult>(
  pool: Pool,
  deadline: Deadline,
  write: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  return borrow(pool, deadline, async (connection) => {
    // A process that freezes here must not keep its key's row locked. LOCAL leaves nothing behind on a pooler.
    const limitMs = Math.ceil(Math.max(1, Math.min(deadline.remainingMs, STORE_CALL_LIMIT_MS)));
    await connection.query(
      `BEGIN; SET LOCAL statement_timeout = ${limitMs}; SET LOCAL idle_in_transaction_session_timeout = ${limitMs}`,
    );
    const result = await write(connection);
    await connection.query(result.kind === 'written' ? 'COMMIT' : 'ROLLBACK');
    return result;
  });
}
