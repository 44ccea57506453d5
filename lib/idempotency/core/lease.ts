import { Deadline } from '../../shared/deadline.js';
import { acquire, expectationOf, firstRecord, holds, successorOf } from './acquire.js';
import { Checkpoints, type Entry } from './checkpoints.js';
import { lifeMsOf } from './decide.js';
import { logError } from './errors.js';
import type { Protocol } from './protocol.js';
import { completionOf, type KeyRecord, type KeyState, type NewRecord, type RecordContent } from './record.js';
import type { KeyedRequest } from './request.js';
import { type ConditionFailed, type Put, type Taken, WRITTEN } from './store.js';
import { lastCall, RESPONSE_RESERVE_MS, UNFINISHED_LIFE_MS } from './times.js';
import { problem, replay, type Saved } from './verdict.js';

type Change = Partial<NewRecord>;

// A lease outlasts its Lambda invocation by this much, for clocks that disagree and calls that are on their way.
const LEASE_MARGIN_MS = 1500;
const RENEWED_LEASE_MS = 30_000;
// No key is acquired in an invocation's last moments, which the work and the commit would need.
const WORK_RESERVE_MS = 1000;
const UNDO_WAIT_MS = 3000;
// Node's timers fire at once when they are set for longer, and any timer may fire a moment early.
const MAX_TIMER_MS = 2 ** 31 - 1;
const TIMER_SLACK_MS = 10;
const RECORD_LOST = "The store has lost this key's record while its request was running.";

/**
 * One attempt's hold on a key. Each write is the whole record, with the next revision, and lands only while the key is
 * still this owner's and has no response. So a late or repeated write can undo nothing. Store errors reject.
 */
export class Lease<Write> {
  record: RecordContent;
  /** False while the result is being committed, and afterwards. A write that overtook the commit would make it fail. */
  isOpen = true;
  /** Other writes wait while a transaction commits, since they could not tell whether to carry its checkpoint. */
  committing: Promise<void> | undefined;
  /** How many transactions run again after a conflict. Under REPEATABLE READ, a renewal would make them fail anew. */
  reruns = 0;
  /** Set while a transaction's fate is unknown. No write may then be made, since it could erase that checkpoint. */
  doubt: Error | undefined;
  private revision = 1;
  private progress: Checkpoints | undefined;

  constructor(
    readonly protocol: Protocol<Write>,
    private readonly request: KeyedRequest,
    readonly invocation: Deadline,
  ) {
    this.record = firstRecord(request, protocol.store);
  }

  get checkpoints(): Checkpoints {
    this.progress ??= new Checkpoints(this.record);
    return this.progress;
  }

  async acquire(): Promise<Saved> {
    const { protocol, request, record: first } = this;
    const { store, atMostOnce, writesOnly } = protocol;
    const recordAfter = (predecessor?: KeyRecord) => {
      // This only spares the handler a run where the verdict is known. The key is taken by the commit.
      if (writesOnly) return undefined;
      this.record = predecessor ? successorOf(predecessor, first) : first;
      return this.recordWith(atMostOnce ? { durable: store.mayLoseWrites } : {});
    };
    try {
      const deadline = this.invocation.minus(WORK_RESERVE_MS);
      const saved = (await acquire(protocol, request, recordAfter, [], deadline)) as Saved;
      if (saved.kind === 'written' && this.record.checkpoints) {
        await this.checkpoints.load(store, deadline, this.lifeMs('running'));
      }
      return saved;
    } catch (error) {
      // The write may have succeeded although its reply was lost. `atMostOnce` would take that for a run, and a durable
      // execution's lease would last for days. An execution that was being resumed has run before.
      if (atMostOnce || request.execution) {
        const state = request.execution && this.record.mayHaveRun ? 'interrupted' : 'refused';
        const deadline = this.invocation.minus(RESPONSE_RESERVE_MS);
        await deadline.within(UNDO_WAIT_MS).race(Promise.allSettled([this.save({ state }, [], deadline)]));
      }
      throw error;
    }
  }

  /** Renews the lease three times in its length, and calls `onLost` if it is taken or runs out. */
  keepAlive(onLost: () => void): NodeJS.Timeout | undefined {
    const { request, protocol, invocation, leaseMs } = this;
    if (request.execution || protocol.writesOnly || Number.isFinite(invocation.remainingMs)) return undefined;
    let heldUntilMs = Date.now() + leaseMs;
    const renew = async () => {
      if (!this.isOpen) return;
      const nowMs = Date.now();
      if (nowMs + TIMER_SLACK_MS >= heldUntilMs) onLost();
      if (this.reruns > 0) return;
      // After a failed renewal, the next one tries again.
      const saved = await this.save({}, [], Deadline.of().within(leaseMs)).catch(() => undefined);
      if (saved?.kind === 'written') heldUntilMs = Math.max(heldUntilMs, nowMs + leaseMs);
      else if (saved && this.isOpen) onLost();
    };
    return setInterval(renew, Math.min(leaseMs / 3, MAX_TIMER_MS)).unref();
  }

  async commit(response: string, writes: readonly Write[]): Promise<Saved | ConditionFailed> {
    const { cache, store } = this.protocol;
    const completion = completionOf(this.record, response);
    const expiresAtMs = Date.now() + this.lifeMs('completed');
    const saved = await this.save(completion, writes);
    if (saved.kind !== 'written') return saved;
    cache?.add({ ...this.record, ...completion }, expiresAtMs);
    if (this.progress) await this.progress.dropPages(store, lastCall(this.invocation));
    return saved;
  }

  save(change: Change, writes?: [], deadline?: Deadline): Promise<Saved>;
  save(change: Change, writes: readonly Write[]): Promise<Saved | ConditionFailed>;
  async save(change: Change, writes: readonly Write[] = [], deadline = lastCall(this.invocation)) {
    const { store, writesOnly } = this.protocol;
    if (writesOnly) {
      // The handler has built its writes on our own operation id, and no earlier attempt's id has left a trace.
      const recordAfter = (predecessor?: KeyRecord) => {
        this.record = { ...this.record, attempt: (predecessor?.attempt ?? 0) + 1 };
        return this.recordWith(change);
      };
      return acquire(this.protocol, this.request, recordAfter, writes, deadline);
    }
    while (this.committing) await deadline.bound(async () => this.committing);
    const { record, expected } = this.next(change);
    let result = await store.put(record, expected, writes, deadline);
    // The work is done, so its response is worth storing, unless data of the handler's may be lost with the record.
    if (result.kind === 'taken' && this.isLost(result) && record.state === 'completed') {
      if (writes.length > 0 || store.transaction) return this.refusal(result);
      logError(RECORD_LOST, record.operationId);
      result = await store.put(record, expectationOf(result.record), [], deadline);
    }
    if (result.kind !== 'taken') return result;
    return holds(result, record) ? WRITTEN : this.refusal(result);
  }

  /** The next write, with `more` as if it were among the checkpoints. */
  next(change: Change, ...more: Entry[]): Put {
    if (this.doubt) throw this.doubt;
    const expected = { kind: 'owned', owner: this.record.owner, maxRevision: this.revision++ } as const;
    return { record: this.recordWith(change, more), expected };
  }

  /** Makes sure that the next write is short, and that it overtakes no commit. */
  async prepareSave(): Promise<void> {
    await this.checkpoints.shorten(this.protocol.store, lastCall(this.invocation), this.lifeMs('running'));
    if (!this.isOpen) throw new Error('The operation has already ended.');
  }

  refusal(taken: Taken): Saved {
    if (this.isLost(taken)) return problem('store_unavailable', this.record, { error: new Error(RECORD_LOST) });
    // An earlier commit of this attempt has landed after all, and its response stands.
    const stored = taken.record?.owner === this.record.owner && replay(taken.record);
    return stored || problem('idempotency_key_in_use', this.record);
  }

  /** A failover can also bring an earlier attempt's record back. */
  private isLost({ record: holder }: Taken): boolean {
    return !holder || (holder.startedAtMs === this.record.startedAtMs && holder.attempt < this.record.attempt);
  }

  private recordWith(change: Change, more: Entry[] = []): NewRecord {
    const { state = 'running' } = change;
    const leaseMs = state === 'running' ? this.leaseMs : 0;
    const lifeMs = this.lifeMs(state);
    const checkpoints = this.progress && state !== 'completed' ? this.progress.text(...more) : this.record.checkpoints;
    const current = { leaseMs, lifeMs: Math.max(lifeMs, leaseMs), checkpoints, revision: this.revision };
    // A spread that adds members takes V8 several times as long.
    return Object.assign({}, this.record, current, change);
  }

  private lifeMs(state: KeyState): number {
    return lifeMsOf(state, this.request.keyTimeMs, this.protocol.ttlMs, Date.now());
  }

  private get leaseMs(): number {
    // Nothing runs while a durable execution waits, so nothing could renew its lease.
    if (this.request.execution) return this.protocol.leaseMs ?? UNFINISHED_LIFE_MS;
    const { remainingMs } = this.invocation;
    if (Number.isFinite(remainingMs)) return Math.ceil(Math.max(0, remainingMs)) + LEASE_MARGIN_MS;
    return this.protocol.leaseMs ?? RENEWED_LEASE_MS;
  }
}
