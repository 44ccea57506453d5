import type { Deadline } from '../../../shared/deadline.js';
import { isPermanent, PermanentStoreError } from '../../core/errors.js';

/** An error that the server sent. `code` is its SQLSTATE. */
interface ServerError {
  readonly code: string;
  readonly message: string;
  readonly routine?: string;
}

// Connection, rollback, resources, shutdown or timeout, I/O, internal; a lock timeout, a standby, an idle timeout.
const TRANSIENT_STATES = /^(08|40|53|57|58|XX|55P03|25006|25P03|25P04)/;
const MAX_RACES = 30;

const REMEDIES: Readonly<Record<string, string>> = {
  '42P01': " Create it with the store's createTable(), or put postgresSchema() in a migration.",
  '25P02': ' The function of operation.transaction caught an SQL error. Let it throw, or use a SAVEPOINT.',
};

/** Looks inside the error of an ORM too. Prisma has its own names for the parts. */
function serverErrorOf(error: unknown, depth = 0): ServerError | undefined {
  if (!error || depth > 4) return undefined;
  const { severity, code, routine, message, originalCode, originalMessage, cause, meta } = Object(error);
  if (originalCode) return { code: originalCode, message: originalMessage };
  if (severity && code) return { code, message, routine };
  return serverErrorOf(cause ?? meta?.driverAdapterError, depth + 1);
}

export const isFromStandby = (error: unknown): boolean => serverErrorOf(error)?.code === '25006';

/** A serialization failure or a deadlock. Nothing was written, and the same call may pass at once. */
export const isLostRace = (error: unknown, round: number): boolean =>
  round < MAX_RACES && /^(40001|40P01)$/.test(serverErrorOf(error)?.code ?? '');

/** For the store's own statements. They also try again after a lock timeout, for as long as there is time. */
export async function retrying<Result>(deadline: Deadline, call: () => Promise<Result>): Promise<Result> {
  for (let round = 0; ; round++) {
    try {
      return await call();
    } catch (error) {
      if (!isLostRace(error, round) && serverErrorOf(error)?.code !== '55P03') throw classified(error);
      await deadline.backOff(round);
    }
  }
}

function isPermanentCause(error: Error, found: ServerError | undefined): boolean {
  // `pg` itself throws for a value that it cannot send, and for a missing password.
  if (!found) return error instanceof TypeError || error.message.startsWith('SASL:');
  // A wrong number of values shares its SQLSTATE with every outage that a pooler reports.
  return !TRANSIENT_STATES.test(found.code) || found.routine === 'exec_bind_message';
}

/** The error itself if a retry may help, and otherwise a `PermanentStoreError`. `statement` names a handler's write. */
export function classified(error: unknown, statement?: string): unknown {
  const found = serverErrorOf(error);
  if (!(error instanceof Error) || isPermanent(error) || !isPermanentCause(error, found)) return error;
  const remedy = (!statement && found && REMEDIES[found.code]) || '';
  const message = `PostgreSQL rejected ${statement ?? 'the call'}: ${(found ?? error).message}.${remedy}`;
  return new PermanentStoreError(message, { cause: error });
}
