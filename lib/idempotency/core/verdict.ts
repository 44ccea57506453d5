import { isPermanent } from './errors.js';
import type { Outcome, OutcomeReport } from './operation.js';
import { KEY_DETAILS, type KeyProblemCode, REUSED_WHILE_UNKNOWN } from './problems.js';
import { NOT_STORED, outcomeIsUnknown, type RecordContent } from './record.js';
import type { Written } from './store.js';

/** The handler ran, and this is what to send. It differs from what the handler returned after `ifConditionFails`. */
interface Fresh<Result> {
  readonly kind: 'result';
  readonly outcome: 'new' | 'released';
  readonly operationId: string;
  readonly result: Result;
  /** What `serialize` made of it, if that was stored. The result itself may have changed since. */
  readonly response?: string;
}

export interface Replay {
  readonly kind: 'replay';
  readonly operationId: string;
  /** What `serialize` made of the first result. */
  readonly response: string;
}

/** The library's own error response. */
export type Problem = ReturnType<typeof problem>;

/** How a write of the record went. A `Replay` means that a response is stored, and a `Problem` that the key is lost. */
export type Saved = Written | Replay | Problem;

/** How a request ends, unless it ends in a thrown error. */
export type Verdict<Result> = Fresh<Result> | Replay | Problem;

/** `record` is the key's, if one is known. `error` is the store's or the serializer's, and never for the caller's eyes. */
export function problem(
  code: KeyProblemCode,
  record?: RecordContent,
  { detail, error }: { detail?: string; error?: unknown } = {},
) {
  const { operationId, subject } = record ?? {};
  const isUnknown = record
    ? outcomeIsUnknown(record)
    : code === 'idempotency_key_expired' || code === 'store_unavailable';
  detail ??= code === 'idempotency_key_reused' && isUnknown ? REUSED_WHILE_UNKNOWN : KEY_DETAILS[code];
  return { kind: 'problem', code, detail, operationId, subject, outcomeIsUnknown: isUnknown, error } as const;
}

/** The problem for a store's error. One that no retry mends is thrown again. */
export function unavailable(error: unknown, record?: RecordContent): Problem {
  if (isPermanent(error)) throw error;
  return problem('store_unavailable', record, { error });
}

/** What every repeat of a completed operation gets. Nothing if it is not completed. */
export function replay(record: RecordContent): Replay | Problem | undefined {
  const { operationId, response } = record;
  if (response === NOT_STORED) return problem('idempotency_result_not_stored', record);
  return response === undefined ? undefined : { kind: 'replay', operationId, response };
}

/** `ofProblem` is the outcome of a problem that is not the store's failure. */
export function reportOf(verdict: Verdict<unknown>, ofProblem: Outcome = 'failed'): OutcomeReport {
  const { operationId } = verdict;
  if (verdict.kind === 'replay') return { outcome: 'replayed', operationId, tookOver: false };
  if (verdict.kind === 'result') return { outcome: verdict.outcome, operationId, tookOver: false };
  const { code, subject, error } = verdict;
  const outcome = code === 'store_unavailable' ? 'failed' : ofProblem;
  return { outcome, code, subject, operationId, tookOver: false, error };
}
