import type { Deadline } from '../../shared/deadline.js';
import { expectationOf } from './acquire.js';
import { Checkpoints, type Entry } from './checkpoints.js';
import { logError } from './errors.js';
import type { KeyState, NewRecord, RecordContent } from './record.js';
import { type ConditionFailed, type Put, type Store, type Taken, WRITTEN } from './store.js';
import { lastCall } from './times.js';
import { problem, replay, type Saved } from './verdict.js';

export type Change = Partial<NewRecord>;

export type Times = Pick<NewRecord, 'leaseMs' | 'lifeMs'>;

const RECORD_LOST = "The store has lost this key's record while its request was running.";

/**
 * One attempt's writes to its record. Each is the whole record, with the next revision, and lands only while the key
 * is still this owner's and has no response. So a late or repeated write can undo nothing.
 */
export class RecordWriter<Write> {
  readonly checkpoints: Checkpoints;
  /** How many transactions the store is running again, after they met another write. */
  reruns = 0;
  private revision: number;
  /** Other writes wait while a transaction commits, since they could not tell whether to carry its checkpoint. */
  private committing: Promise<void> | undefined;

  constructor(
    private readonly store: Store<Write>,
    readonly record: RecordContent,
    private readonly timing: { timesOf(state: KeyState): Times },
  ) {
    this.checkpoints = new Checkpoints(record);
    this.revision = record.revision;
  }

  /** The record as it is to be written now. */
  recordWith(change: Change, ...more: Entry[]): NewRecord {
    const state = change.state ?? this.record.state;
    const checkpoints = state === 'completed' ? undefined : this.checkpoints.text(...more);
    // A spread that adds members takes V8 several times as long.
    return Object.assign({}, this.record, this.timing.timesOf(state), change, { checkpoints, revision: this.revision });
  }

  save(change: Change, deadline: Deadline): Promise<Saved> {
    // Without writes there is no condition of theirs to fail.
    return this.saveWith(change, [], deadline) as Promise<Saved>;
  }

  async saveWith(change: Change, writes: readonly Write[], deadline: Deadline): Promise<Saved | ConditionFailed> {
    while (this.committing) await deadline.bound(async () => this.committing);
    const { record, expected } = this.next(change);
    let result = await this.store.put(record, expected, writes, deadline);
    // The work is done, so its response is worth storing, unless data of the handler's may be lost with the record.
    if (result.kind === 'taken' && this.isLost(result) && record.state === 'completed') {
      if (writes.length > 0 || this.store.transaction) return this.refusal(result);
      logError(RECORD_LOST, record.operationId);
      result = await this.store.put(record, expectationOf(result.record), [], deadline);
    }
    if (result.kind !== 'taken') return result;
    // The record is this write's, resent after a lost reply, or a later write's, which holds all that this one does.
    const isOwn = result.record?.owner === record.owner && result.record.response === record.response;
    return isOwn ? WRITTEN : this.refusal(result);
  }

  /** Makes sure that the next write is short. */
  shorten(deadline: Deadline): Promise<void> {
    return this.checkpoints.shorten(this.store, this.timing.timesOf('running').lifeMs, deadline);
  }

  /** Commits what `work` does together with the checkpoint that it returns. */
  async transaction(work: (client: unknown) => Promise<Entry>, deadline: Deadline): Promise<Saved> {
    let hold: Hold | undefined;
    let offer: { readonly entry: Entry; readonly put: Put } | undefined;
    let runs = 0;
    const run = async (client: unknown) => {
      // The store has rolled any earlier run back.
      hold?.lift();
      hold = offer = undefined;
      if (++runs === 2) this.reruns++;
      const entry = await work(client);
      while (this.committing) await this.committing;
      hold = this.holdWrites();
      await this.shorten(deadline);
      offer = { entry, put: this.next({}, entry) };
      return offer.put;
    };
    const [ending] = await Promise.allSettled([this.store.transaction?.(run, deadline)]);
    if (runs > 1) this.reruns--;
    const result =
      ending.status === 'fulfilled' ? ending.value : offer && (await this.settle(offer.put, hold, deadline));
    if (offer && result?.kind === 'written') this.checkpoints.set(...offer.entry);
    hold?.lift();
    if (!result) throw (ending as PromiseRejectedResult).reason;
    return result.kind === 'written' ? result : this.refusal(result);
  }

  /**
   * After a commit without a reply. This put expects what the transaction's did, so only one of them can land. It gives
   * nothing if the transaction can no longer commit. If it fails too, no later write may be made: it could erase the step.
   */
  private async settle(put: Put, hold: Hold | undefined, deadline: Deadline) {
    const { record } = this.next({});
    const found = await this.store.put(record, put.expected, [], lastCall(deadline)).catch((error: unknown) => {
      hold?.keep(error);
      throw error;
    });
    if (found.kind !== 'taken') return undefined;
    if (found.record?.owner !== record.owner) return found;
    return found.record.revision === put.record.revision ? WRITTEN : undefined;
  }

  private next(change: Change, ...more: Entry[]): Put {
    const expected = { kind: 'owned', owner: this.record.owner, maxRevision: this.revision++ } as const;
    return { record: this.recordWith(change, ...more), expected };
  }

  private holdWrites(): Hold {
    let hold!: Hold;
    this.committing = new Promise((resolve, keep) => {
      const lift = () => {
        this.committing = undefined;
        resolve();
      };
      hold = { lift, keep };
    });
    // It may be rejected while no write waits for it.
    void Promise.allSettled([this.committing]);
    return hold;
  }

  /** A failover can also bring an earlier attempt's record back. */
  private isLost({ record: holder }: Taken): boolean {
    return !holder || (holder.startedAtMs === this.record.startedAtMs && holder.attempt < this.record.attempt);
  }

  private refusal(taken: Taken): Saved {
    const { record: holder } = taken;
    if (this.isLost(taken)) return problem('store_unavailable', this.record, { error: new Error(RECORD_LOST) });
    if (holder?.owner !== this.record.owner || holder.response === undefined) {
      return problem('idempotency_key_in_use', this.record);
    }
    // An earlier commit of this attempt has landed after all, and its response stands.
    return replay(holder, holder.response);
  }
}

interface Hold {
  lift(): void;
  /** Makes every later write fail with `error`. */
  keep(error: unknown): void;
}
