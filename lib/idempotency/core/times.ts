import { Deadline } from '../../shared/deadline.js';

/** How long a response is replayed. The stack and the local runner accept what the library does. */
export const TTL_SECONDS = { default: 86400, max: 3650 * 86400 } as const;

/** A key with no stored response stays one operation for at least this long, however short the TTL. */
export const UNFINISHED_LIFE_MS = 30 * 86400_000;

/** Kept back from the commit and the release, for returning the response. */
export const RESPONSE_RESERVE_MS = 50;

/** The longest wait for one call of a store, with its retries. */
export const STORE_CALL_LIMIT_MS = 15_000;

/** The deadline for saving what has been done. With no time left to respond, saving is the best use of the rest. */
export function lastCall(invocation: Deadline): Deadline {
  const deadline = invocation.minus(RESPONSE_RESERVE_MS);
  return deadline.passed ? Deadline.of() : deadline;
}
