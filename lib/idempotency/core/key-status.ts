import { Checkpoints, type StepState } from './checkpoints.js';
import { fromJson } from './json-value.js';
import { type KeyRecord, type KeyState, NOT_STORED, outcomeIsUnknown } from './record.js';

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
  /** The steps of an unfinished operation. A step that is `started` may or may not have taken effect. */
  readonly steps: Readonly<Record<string, StepState['state']>>;
  readonly checkpoints: Readonly<Record<string, unknown>>;
  /** @internal The record's stored format. */
  readonly format: number;
}

/** Unless `checkpoints` are loaded, the steps and checkpoints are only those that the record itself holds. */
export function statusOfKey(record: KeyRecord, nowMs: number, checkpoints = new Checkpoints(record)): KeyStatus {
  const { state, subject, operationId, attempt, startedAtMs, expiresAtMs, format, response = NOT_STORED } = record;
  return {
    state,
    isRunning: record.leaseEndsAtMs > nowMs,
    mayHaveRun: outcomeIsUnknown(record),
    subject,
    operationId,
    attempt,
    startedAtMs,
    expiresAtMs,
    result: response === NOT_STORED ? undefined : fromJson(response),
    steps: checkpoints.steps,
    checkpoints: checkpoints.all,
    format,
  };
}
