import type { Deadline } from '../../shared/deadline.js';
import type { Checkpoints, Entry } from './checkpoints.js';
import type { RecordContent } from './record.js';
import type { ConditionFailed, Written } from './store.js';
import type { Problem, Replay } from './verdict.js';

/** A `Replay` means that a response is stored already, and a `Problem` that the key is not this attempt's. */
export type Saved = Written | Replay | Problem;

export interface Release {
  readonly state: 'interrupted' | 'refused';
  /** Whether this attempt may have had an effect. A finished step has, even where the state is `refused`. */
  readonly mayHaveRun: boolean;
  /** Ends the record at once, so that any request may take the key. */
  readonly forget?: boolean;
}

/** What an attempt writes through: a lease or, where there is none, one of `unleased.ts`. Store errors reject. */
export interface Claim<Write> {
  /** The operation as this attempt began it. */
  readonly record: RecordContent;
  readonly checkpoints: Checkpoints;
  acquire(): Promise<Saved>;
  /** Saves `checkpoints`. With `durable`, not even a store that may lose writes loses these. */
  checkpoint(durable: boolean, deadline: Deadline): Promise<Saved>;
  /** Runs `work` in a transaction of the store, which also saves the checkpoint that it returns. */
  transaction(work: (client: unknown) => Promise<Entry>, deadline: Deadline): Promise<Saved>;
  commit(response: string, writes: readonly Write[], deadline: Deadline): Promise<Saved | ConditionFailed>;
  release(release: Release, deadline: Deadline): Promise<Saved>;
  /** Calls `onLost` if the key may have passed to another attempt. Returns the function that ends this. */
  keepAlive?(onLost: () => void): (() => void) | undefined;
}

/** The result of a put that had no writes, and so no condition of theirs to fail. */
export function withoutWrites<Result extends { kind: string }>(result: Result | ConditionFailed): Result {
  if (result.kind !== 'conditionFailed') return result as Result;
  throw new Error('The store reported a failed condition, but had no writes.');
}
