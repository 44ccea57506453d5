import { digest } from '../../shared/digest.js';

/** The format of an operation that this release begins. Earlier ones are read too. No release touches a later one. */
export const FORMAT = 3;

/** Format 3 changed only step keys and checkpoints, so the release of format 2 can go on replaying. */
export const completionOf = ({ format }: RecordContent, response: string) =>
  ({ state: 'completed', format: Math.min(format, 2), response, checkpoints: undefined }) as const;

/**
 * - `running`: an attempt holds the lease, or died holding it.
 * - `interrupted`: the last attempt ended with no stored response, and may have had an effect.
 * - `refused`: the last attempt ended with no stored response and no effect.
 * - `completed`: the response is stored, and the record never changes again.
 */
export type KeyState = 'running' | 'interrupted' | 'refused' | 'completed';

/** What a store keeps for a key, apart from its times. All of it is plain JSON. */
export interface RecordContent {
  /** From `keyId`. */
  readonly id: string;
  readonly format: number;
  readonly fingerprint: string;
  readonly state: KeyState;
  /** The token of the attempt that wrote the record. */
  readonly owner: string;
  /** Grows with each write of one owner, so that a delayed write cannot undo a later one. */
  readonly revision: number;
  readonly operationId: string;
  readonly startedAtMs: number;
  readonly attempt: number;
  /** Whether any attempt that has ended may have had an effect. */
  readonly mayHaveRun: boolean;
  /** What the key was first used for, such as `POST /payments`. May hold personal data. */
  readonly subject: string;
  /** The operation's saved progress, as text of any length. May hold personal data. */
  readonly checkpoints?: string | undefined;
  /** Text of any length, perhaps empty. Present exactly when the state is `completed`. May hold personal data. */
  readonly response?: string | undefined;
}

/** A record on its way to a store, which counts these whole milliseconds from its own clock. */
export interface NewRecord extends RecordContent {
  /** 0 unless the state is `running`. */
  readonly leaseMs: number;
  readonly lifeMs: number;
  /**
   * Only for a store with `mayLoseWrites`, and not stored. The put must not resolve until the record can no longer be
   * lost, even if it finds that an earlier send has written it. A server that cannot promise that is a permanent error.
   */
  readonly durable?: boolean;
}

/** A record as a store gives it back. Its times are by the store's clock. */
export interface KeyRecord extends RecordContent {
  readonly leaseEndsAtMs: number;
  readonly expiresAtMs: number;
}

/** Stands in for the response of work that succeeded, where the real one could not or must not be stored. */
export const NOT_STORED = 'not stored';

/** Raw keys are never stored. `scope` keeps HTTP keys and each wrapped function's keys apart. */
export const keyId = (scope: string, tenant: string, key: string): string =>
  digest(JSON.stringify([scope, tenant, key]));

/** Whether the operation has no final response, although it may have had an effect. */
export const outcomeIsUnknown = ({ state, mayHaveRun }: RecordContent): boolean =>
  state !== 'completed' && (mayHaveRun || state !== 'refused');
