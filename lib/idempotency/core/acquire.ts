import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../shared/deadline.js';
import { derivedId, newOperationId } from '../../shared/ids.js';
import { type Decision, decide } from './decide.js';
import type { Settings } from './protocol.js';
import { FORMAT, type KeyRecord, type NewRecord, outcomeIsUnknown, type RecordContent } from './record.js';
import { type KeyedRequest, ownerPrefixOf } from './request.js';
import { type ConditionFailed, type Expectation, type Snapshot, type Store, WRITTEN, type Written } from './store.js';
import { STORE_CALL_LIMIT_MS } from './times.js';
import { type Problem, problem, type Replay, replay } from './verdict.js';

export interface Bid<Write> {
  /** The record to write, over nothing or over that of an attempt that has ended. */
  recordAfter(predecessor: KeyRecord | undefined): NewRecord;
  readonly writes: readonly Write[];
}

/** Takes the key, or says why not. The usual request reads nothing: a failed put brings back the record that it met. */
export async function acquire<Write>(
  settings: Settings<Write>,
  request: KeyedRequest,
  bid: Bid<Write>,
  deadline: Deadline,
): Promise<Written | ConditionFailed | Replay | Problem> {
  const { store, waitMs } = settings;
  const waitEndsAtMs = Date.now() + Math.min(waitMs, deadline.remainingMs / 2);
  const limit = deadline.within(waitMs + STORE_CALL_LIMIT_MS);
  let snapshot = await firstSnapshot(settings, request, limit);

  for (let round = 1; ; round++) {
    const decision = decide(snapshot, request, settings);
    if (decision.kind === 'inProgress' && Date.now() < waitEndsAtMs) {
      await limit.backOff(round);
      snapshot = await store.get(request.id, limit);
      continue;
    }
    if (decision.kind !== 'acquire' && decision.kind !== 'takeOver') return verdictOf(decision, snapshot, settings);

    const predecessor = decision.kind === 'takeOver' ? decision.record : undefined;
    const record = bid.recordAfter(predecessor);
    const result = await store.put(record, expectationOf(predecessor), bid.writes, limit);
    if (result.kind !== 'taken') return result;
    // A driver resends a write whose reply was lost, and the resend then meets the first one's record.
    if (result.record?.owner === record.owner && result.record.response === record.response) return WRITTEN;
    snapshot = result;
  }
}

/** The cached record, or else a guess that the key is vacant. Only the store's own word may reject a key. */
export async function firstSnapshot<Write>(settings: Settings<Write>, request: KeyedRequest, deadline: Deadline) {
  const guess: Snapshot = { record: settings.cache?.get(request.id), nowMs: Date.now() };
  const { kind } = decide(guess, request, settings);
  return kind === 'keyExpired' || kind === 'keyFromFuture' ? settings.store.get(request.id, deadline) : guess;
}

/** A takeover fails if the predecessor has written since, so that it loses no checkpoint and breaks no renewed lease. */
export const expectationOf = (predecessor: RecordContent | undefined): Expectation =>
  predecessor ? { kind: 'owned', owner: predecessor.owner, maxRevision: predecessor.revision } : { kind: 'vacant' };

export function verdictOf<Write>(
  decision: Exclude<Decision, { kind: 'acquire' | 'takeOver' }>,
  { nowMs }: Snapshot,
  { cache }: Settings<Write>,
): Replay | Problem {
  switch (decision.kind) {
    case 'replay':
      cache?.add(decision.record, Date.now() + decision.record.expiresAtMs - nowMs);
      return replay(decision.record, decision.response);
    case 'inProgress':
      return problem('idempotency_key_in_use', decision.record);
    case 'mismatch':
      return problem('idempotency_key_reused', decision.record);
    case 'unknown':
      return problem('idempotency_outcome_unknown', decision.record);
    case 'notStored':
      return problem('idempotency_result_not_stored', decision.record);
    case 'keyExpired':
      return problem('idempotency_key_expired', undefined);
    case 'keyFromFuture':
      return problem('idempotency_key_invalid', undefined, {
        detail: "The time in this idempotency key is days in the future. Correct the sending machine's clock.",
      });
  }
}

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
