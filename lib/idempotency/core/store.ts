import type { Deadline } from '../../shared/deadline.js';
import type { KeyRecord, NewRecord } from './record.js';

/**
 * Where keys live. A store makes conditional writes and knows nothing of the protocol. `Write` is what a handler may
 * commit together with its response, and is `never` for a store that has no such thing.
 *
 * A rejection is taken as transient, and as leaving it unknown whether a write was made, unless it is a
 * `PermanentStoreError`. The caller stops waiting at the deadline, so a store needs it only to bound its own retries.
 */
export interface Store<Write = never> {
  /** A strongly consistent read. */
  get(id: string, deadline: Deadline): Promise<Snapshot>;
  /** Replaces the whole record and makes `writes`, all or nothing, if the present record is as `expected`. */
  put(record: NewRecord, expected: Expectation, writes: readonly Write[], deadline: Deadline): Promise<PutResult>;
  /** Makes the writes of a request that has no key, all or nothing. Absent where `Write` is `never`. */
  transact?(writes: readonly Write[], deadline: Deadline): Promise<Written | ConditionFailed>;
  /**
   * Calls `work` in a transaction, makes the put that it returns as the last statement, and commits if that is written.
   * Otherwise it rejects, with the error of `work` if there is one. A request without a key has no put. After a
   * conflict it may roll back and call `work` again. Other puts to the key go on while `work` runs. The caller waits
   * for as long as this takes, so the store bounds its own statements.
   */
  transaction?(work: (client: unknown) => Promise<Put | undefined>, deadline: Deadline): Promise<void>;
  /**
   * Set if a write that was confirmed can be lost, as in a failover of Redis. `operationId` then comes from the
   * request, and puts that must not be lost have `durable`.
   */
  readonly mayLoseWrites?: true | undefined;
}

/** The `Write` type of a store with `transaction` extends this, which gives `operation.transaction` its client's type. */
export interface WithClient<Client> {
  /** Only a type. No write has this member. */
  readonly '~client'?: Client;
}

export type ClientOf<Write> = '~client' extends keyof Write ? NonNullable<Write['~client']> : never;

export interface Put {
  readonly record: NewRecord;
  readonly expected: Expectation;
}

/** What a key held at one moment. The record may have expired: the core checks. */
export interface Snapshot {
  readonly record: KeyRecord | undefined;
  /** The clock that the record's times are by. */
  readonly nowMs: number;
}

/**
 * - `vacant`: there is no record, or its `expiresAtMs` is now or earlier.
 * - `owned`: the record has this owner, a revision of at most `maxRevision`, and no response. Its lease is no matter.
 */
export type Expectation =
  { readonly kind: 'vacant' } | { readonly kind: 'owned'; readonly owner: string; readonly maxRevision: number };

export interface Written {
  readonly kind: 'written';
}

export const WRITTEN: Written = { kind: 'written' };

/** The record was not as expected, and nothing was written. This comes before any failed condition of a write. */
export interface Taken extends Snapshot {
  readonly kind: 'taken';
}

/** The condition of `writes[index]` failed, and nothing was written. */
export interface ConditionFailed {
  readonly kind: 'conditionFailed';
  readonly index: number;
  /** What the write met, where the store can tell. */
  readonly item: Row | undefined;
}

export type PutResult = Written | Taken | ConditionFailed;

// biome-ignore lint/suspicious/noExplicitAny: the user's own data, typed as database drivers type it
export type Row = Record<string, any>;
