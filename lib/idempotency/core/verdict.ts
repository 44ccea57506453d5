import type { OutcomeReport } from './operation.js';
import { KEY_PROBLEMS, type KeyProblemCode, REUSED_WHILE_UNKNOWN } from './problems.js';
import { NOT_STORED, outcomeIsUnknown, type RecordContent } from './record.js';
import type { Written } from './store.js';

/** The handler ran, and this is what to send. It differs from what the handler returned after `ifConditionFails`. */
export interface Fresh<Result> {
  readonly kind: 'result';
  readonly outcome: 'new' | 'released' | 'unkeyed';
  readonly operationId: string;
  readonly result: Result;
  /** What `serialize` made of it, if that was stored. The result itself may have changed since. */
  readonly response: string | undefined;
}

export interface Replay {
  readonly kind: 'replay';
  readonly outcome: 'replayed';
  readonly operationId: string;
  /** What `serialize` made of the first result. */
  readonly response: string;
}

/** The library's own error response. */
export interface Problem {
  readonly kind: 'problem';
  readonly code: KeyProblemCode;
  readonly detail: string;
  /** Absent, as `subject` is, when no stored operation is known. */
  readonly operationId: string | undefined;
  readonly subject: string | undefined;
  /** Whether the key's operation may have had an effect that no final response tells of. */
  readonly outcomeIsUnknown: boolean;
  /** The store's error, or why the result could not be serialized. Never for the caller's eyes. */
  readonly error?: unknown;
}

/** How a write of the record went. A `Replay` means that a response is stored, and a `Problem` that the key is lost. */
export type Saved = Written | Replay | Problem;

/** How a request ends, unless it ends in a thrown error. */
export type Verdict<Result> = Fresh<Result> | Replay | Problem;

/** `record` is the key's record, if one is known. */
export function problem(
  code: KeyProblemCode,
  record: RecordContent | undefined,
  { detail, error }: { detail?: string; error?: unknown } = {},
): Problem {
  const isUnknown = record
    ? outcomeIsUnknown(record)
    : code === 'idempotency_key_expired' || code === 'store_unavailable';
  return {
    kind: 'problem',
    code,
    detail:
      detail ?? (code === 'idempotency_key_reused' && isUnknown ? REUSED_WHILE_UNKNOWN : KEY_PROBLEMS[code].detail),
    operationId: record?.operationId,
    subject: record?.subject,
    outcomeIsUnknown: isUnknown,
    error,
  };
}

/** What every repeat of a completed operation gets. */
export function replay(record: RecordContent, response: string): Replay | Problem {
  if (response === NOT_STORED) return problem('idempotency_result_not_stored', record);
  return { kind: 'replay', outcome: 'replayed', operationId: record.operationId, response };
}

/** `ofProblem` is the outcome of a problem that is not the store's failure. */
export function reportOf(verdict: Verdict<unknown>, ofProblem: 'rejected' | 'failed'): OutcomeReport {
  const { operationId } = verdict;
  if (verdict.kind !== 'problem') return { outcome: verdict.outcome, operationId, tookOver: false };
  const { code, subject, error } = verdict;
  const outcome = code === 'store_unavailable' ? 'failed' : ofProblem;
  return { outcome, code, subject, operationId, tookOver: false, error };
}
