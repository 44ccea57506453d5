import type { Storable, Stored } from './json-value.js';
import type { KeyProblemCode } from './problems.js';
import type { ClientOf, Row } from './store.js';

export interface WriteOptions<Result = unknown> {
  /**
   * Called if this write's condition fails, with the item that it met. None of the writes were made. What it returns
   * is the result instead, committed with whatever it passes to `write`.
   */
  readonly ifConditionFails?: (current: Row | undefined) => Result | Promise<Result>;
}

export interface StepOptions {
  /**
   * Never run the step again after a run whose effect is unknown. For services that take no idempotency key.
   * @default false
   */
  readonly atMostOnce?: boolean;
}

/** What a handler knows of, and can add to, the one operation behind all of a key's requests. */
export interface Operation<Result = unknown, Write = never> {
  /** The same on every attempt. Derive your ids from it, and send it to providers as their idempotency key. */
  readonly operationId: string;
  /** 1 on the first run. Above 1, an earlier attempt may have done any part of the work. */
  readonly attempt: number;
  /** When the first attempt began, in epoch milliseconds. */
  readonly startedAtMs: number;
  /** Whether any earlier attempt may have had an effect. */
  readonly mayHaveRun: boolean;
  /** @internal The stored format in which the operation began, for the payments API's migration. */
  readonly format: number;
  /** Whom the key belongs to. Absent when the request has no key. */
  readonly tenant: string | undefined;
  /** Aborts when the lease is lost or time runs out. */
  readonly signal: AbortSignal;
  /** What `checkpoint` has saved, in this attempt and earlier ones. */
  readonly checkpoints: Readonly<Record<string, unknown>>;
  /** Adds a write, as it is now, to the transaction that stores the result. */
  write(write: Write, options?: WriteOptions<Result>): void;
  /**
   * Runs `work` once for the operation: a later attempt gets its saved result. Send `key` to the service that the
   * step calls. It is the same on every attempt, and differs between steps.
   */
  step<Value>(
    name: string,
    work: ((key: string) => Value | Promise<Value>) & Storable<Value>,
    options?: StepOptions,
  ): Promise<Stored<Value>>;
  /**
   * On PostgreSQL, a step whose SQL commits together with its saved result, or not at all. It is rolled back if `work`
   * throws or the lease is lost. `work` may run again after a conflict, so it must have no effect outside `client`.
   * It must return plain data, because a saved entity would lose its class.
   */
  transaction<Value>(
    name: string,
    work: ((client: ClientOf<Write>) => Value | Promise<Value>) & Storable<Value>,
  ): Promise<Stored<Value>>;
  /** Saves a JSON value for later attempts, until the result is stored. Rejects if the lease is lost. */
  checkpoint(name: string, value: unknown): Promise<void>;
  /** Says that this attempt, or the step that calls it, is failing before it had any effect, so that a retry may run it. */
  markNoEffect(): void;
  /** @internal Where responses are serialized by class: steps and checkpoints then take only what transactions do. */
  refuseInstances(): void;
}

/**
 * How a request ended.
 * - `new`: it ran, and its key is completed.
 * - `replayed`: it got the stored response.
 * - `unkeyed`: it ran without a key.
 * - `released`: it ran, and threw or gave a response that is not stored.
 * - `rejected`: it did not run. `code` says why.
 * - `failed`: the store failed, or it ran and then got one of the library's errors.
 */
export type Outcome = 'new' | 'replayed' | 'unkeyed' | 'released' | 'rejected' | 'failed';

export interface OutcomeReport {
  readonly outcome: Outcome;
  /** The code of the library's error, if the caller got one. */
  readonly code?: KeyProblemCode | (string & {}) | undefined;
  /** Absent when the request was rejected before it met an operation. */
  readonly operationId?: string | undefined;
  /** With `code`: what the key was first used for, such as `POST /payments`. */
  readonly subject?: string | undefined;
  /** Whether this request took the key over from an earlier attempt. */
  readonly tookOver: boolean;
  /** The store's error, if a call failed, or why the result could not be stored. */
  readonly error?: unknown;
}
