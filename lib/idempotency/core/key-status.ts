import { Checkpoints } from './checkpoints.js';
import { liveRecordOf } from './decide.js';
import { fromJson } from './json-value.js';
import { type KeyState, NOT_STORED, outcomeIsUnknown } from './record.js';
import { type StepState, stepsOf } from './steps.js';
import type { Snapshot } from './store.js';

/** What became of a key. */
export interface KeyStatus {
  /** `running` also for an attempt that died. `isRunning` tells the two apart. */
  readonly state: KeyState;
  /** Whether an attempt holds the lease now. */
  readonly isRunning: boolean;
  /** Whether the operation has no stored result, although it may have had an effect. */
  readonly mayHaveRun: boolean;
  /** What the key was first used for: a method and path, or a function's name. */
  readonly subject: string;
  readonly operationId: string;
  readonly attempt: number;
  readonly startedAtMs: number;
  readonly expiresAtMs: number;
  /** The stored result or HTTP response. */
  readonly result: unknown;
  /** The stored HTTP response's status. */
  readonly responseStatus: number | undefined;
  /** The steps of an unfinished operation. A step that is `started` may or may not have taken effect. */
  readonly steps: Readonly<Record<string, StepState['state']>>;
  readonly checkpoints: Readonly<Record<string, unknown>>;
  /** The record's stored format. */
  readonly format: number;
}

/** Without `loaded`, the steps and checkpoints are only those that the record itself holds. */
export function statusOfKey(snapshot: Snapshot, loaded?: Checkpoints): KeyStatus | undefined {
  const record = liveRecordOf(snapshot);
  if (!record) return undefined;
  const { state, subject, operationId, attempt, startedAtMs, expiresAtMs, response = NOT_STORED } = record;
  const result = response === NOT_STORED ? undefined : fromJson(response);
  const checkpoints = loaded ?? new Checkpoints(record);
  return {
    state,
    isRunning: record.leaseEndsAtMs > snapshot.nowMs,
    mayHaveRun: outcomeIsUnknown(record),
    subject,
    operationId,
    attempt,
    startedAtMs,
    expiresAtMs,
    result,
    responseStatus: result instanceof Object && 'statusCode' in result ? Number(result.statusCode) : undefined,
    steps: Object.fromEntries([...stepsOf(checkpoints)].map(([name, step]) => [name, step.state])),
    checkpoints: checkpoints.all,
    format: record.format,
  };
}
