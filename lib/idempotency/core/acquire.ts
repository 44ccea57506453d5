import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../shared/deadline.js';
import { derivedId, newOperationId } from '../../shared/ids.js';
import { decide, liveRecordOf } from './decide.js';
import type { Protocol } from './protocol.js';
import { FORMAT, type KeyRecord, type NewRecord, outcomeIsUnknown, type RecordContent } from './record.js';
import { type KeyedRequest, ownerPrefixOf } from './request.js';
import { type ConditionFailed, type Expectation, type Snapshot, type Store, WRITTEN } from './store.js';
import { STORE_CALL_LIMIT_MS } from './times.js';
import type { Saved } from './verdict.js';

/**
 * Takes the key, or says why not. The usual request reads nothing: a failed put brings back the record that it met.
 * `recordAfter` gives the record to write over that of an ended attempt, or over none. Without one, nothing is written.
 */
export async function acquire<Write>(
  protocol: Protocol<Write>,
  request: KeyedRequest,
  recordAfter: (predecessor?: KeyRecord) => NewRecord | undefined,
  writes: readonly Write[],
  deadline: Deadline,
): Promise<Saved | ConditionFailed> {
  const { store, cache, waitMs } = protocol;
  const waitEndsAtMs = Date.now() + Math.min(waitMs, deadline.remainingMs / 2);
  const limit = deadline.within(waitMs + STORE_CALL_LIMIT_MS);
  // The cached record, or else a guess that the key is vacant. Only the store's own word may reject a key.
  let snapshot: Snapshot = { record: cache?.get(request.id), nowMs: Date.now() };

  for (let round = 1; ; round++) {
    const decision = decide(snapshot, request, protocol);
    const { record: held, nowMs } = snapshot;
    if (decision.kind === 'acquire') {
      const record = recordAfter(decision.predecessor);
      if (!record) return WRITTEN;
      const result = await store.put(record, expectationOf(decision.predecessor), writes, limit);
      if (result.kind !== 'taken') return result;
      if (holds(result, record)) return WRITTEN;
      snapshot = result;
    } else if (decision.kind === 'replay') {
      if (held) cache?.add(held, Date.now() + held.expiresAtMs - nowMs);
      return decision;
    } else {
      if (decision.code === 'idempotency_key_in_use' && Date.now() < waitEndsAtMs) await limit.backOff(round);
      else if (round > 1 || liveRecordOf(snapshot)) return decision;
      snapshot = await store.get(request.id, limit);
    }
  }
}

/** A driver resends a write whose reply was lost. The resend then meets that write's record, or its owner's next. */
export const holds = ({ record: found }: Snapshot, { owner, response }: RecordContent): boolean =>
  found?.owner === owner && found.response === response;

/** A takeover fails if the predecessor has written since, so that it loses no checkpoint and breaks no renewed lease. */
export const expectationOf = (predecessor: RecordContent | undefined): Expectation =>
  predecessor ? { kind: 'owned', owner: predecessor.owner, maxRevision: predecessor.revision } : { kind: 'vacant' };

/** The record of a new operation. Where the store may lose it, the same request gets the same `operationId` again. */
export function firstRecord(request: KeyedRequest, { mayLoseWrites }: Pick<Store, 'mayLoseWrites'>): RecordContent {
  const { id, fingerprint, subject, execution } = request;
  const nowMs = Date.now();
  return {
    id,
    format: FORMAT,
    fingerprint,
    subject,
    state: 'running',
    owner: execution ? ownerPrefixOf(execution) + randomUUID() : randomUUID(),
    revision: 1,
    operationId: mayLoseWrites ? derivedId(id, fingerprint) : newOperationId(nowMs),
    startedAtMs: nowMs,
    attempt: 1,
    mayHaveRun: false,
  };
}

/** The same operation, with all that it has saved, under a new owner. It keeps all that its step keys come from. */
export const successorOf = (predecessor: RecordContent, own: RecordContent): RecordContent => ({
  ...own,
  format: Math.max(predecessor.format, 2),
  fingerprint: predecessor.format < 3 ? own.fingerprint : predecessor.fingerprint,
  operationId: predecessor.operationId,
  startedAtMs: predecessor.startedAtMs,
  attempt: predecessor.attempt + 1,
  mayHaveRun: outcomeIsUnknown(predecessor),
  checkpoints: predecessor.checkpoints,
});
