import type { Protocol } from './protocol.js';
import type { KeyRecord, KeyState } from './record.js';
import { type KeyedRequest, ownerPrefixOf } from './request.js';
import type { Snapshot } from './store.js';
import { UNFINISHED_LIFE_MS } from './times.js';
import { type Problem, problem, type Replay, replay } from './verdict.js';

/** A request that may run takes over from its `predecessor`, if an attempt has had the key before. */
type Decision = { readonly kind: 'acquire'; readonly predecessor?: KeyRecord } | Replay | Problem;

// How far ahead a key's own time may be. A clock that is set to the wrong time zone stays within it.
const MAX_KEY_TIME_AHEAD_MS = 2 * 86400_000;
// How far the clocks of two servers may disagree about whether a key has expired.
const MAX_CLOCK_ALLOWANCE_MS = 10 * 60_000;
const FROM_THE_FUTURE = "The time in this idempotency key is days in the future. Correct the sending machine's clock.";

/** What a request may do, given what its key holds. */
export function decide(snapshot: Snapshot, request: KeyedRequest, policy: Protocol<unknown>): Decision {
  const { nowMs } = snapshot;
  const record = liveRecordOf(snapshot);
  if (!record) {
    const keyAgeMs = nowMs - (request.keyTimeMs ?? nowMs);
    // The record of so old a key may have expired, so finding none does not prove that the key is unused.
    if (keyAgeMs > policy.ttlMs) return problem('idempotency_key_expired');
    if (-keyAgeMs <= MAX_KEY_TIME_AHEAD_MS) return { kind: 'acquire' };
    return problem('idempotency_key_invalid', undefined, { detail: FROM_THE_FUTURE });
  }
  const isSameRequest = record.fingerprint === request.fingerprint || request.matches?.(record);
  if (!isSameRequest) return problem('idempotency_key_reused', record);
  const stored = replay(record);
  if (stored) return stored;
  if (record.state === 'running' && isResumed(record, request)) return { kind: 'acquire', predecessor: record };
  if (record.leaseEndsAtMs > nowMs) return problem('idempotency_key_in_use', record);
  if (policy.atMostOnce && record.state !== 'refused') return problem('idempotency_outcome_unknown', record);
  return { kind: 'acquire', predecessor: record };
}

// A store may delete a record days after it has expired.
export const liveRecordOf = ({ record, nowMs }: Snapshot): KeyRecord | undefined =>
  record && record.expiresAtMs > nowMs ? record : undefined;

const isResumed = ({ owner }: KeyRecord, { execution }: KeyedRequest): boolean =>
  execution !== undefined && owner.startsWith(`${execution.id}:`) && !owner.startsWith(ownerPrefixOf(execution));

/** How long a record that is written now must live. That of a timed key outlives the time in which the key is accepted. */
export function lifeMsOf(state: KeyState, keyTimeMs: number | undefined, ttlMs: number, nowMs: number): number {
  const allowanceMs = Math.ceil(Math.min(MAX_CLOCK_ALLOWANCE_MS, ttlMs / 4));
  const lifeMs = keyTimeMs === undefined ? ttlMs : Math.max(0, keyTimeMs - nowMs) + ttlMs + allowanceMs;
  return state === 'completed' ? lifeMs : Math.max(lifeMs, UNFINISHED_LIFE_MS);
}
