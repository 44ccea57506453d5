import type { Deadline } from '../../shared/deadline.js';
import { acquire, firstRecord, successorOf } from './acquire.js';
import type { Entry } from './checkpoints.js';
import { lifeMsOf } from './decide.js';
import type { Settings } from './protocol.js';
import { completionOf, type KeyRecord, type KeyState } from './record.js';
import { type Change, RecordWriter, type Times } from './record-writer.js';
import { keepRenewing } from './renewal.js';
import type { KeyedRequest } from './request.js';
import { type ConditionFailed, WRITTEN } from './store.js';
import {
  LEASE_MARGIN_MS,
  RENEWED_LEASE_MS,
  RESPONSE_RESERVE_MS,
  UNDO_WAIT_MS,
  UNFINISHED_LIFE_MS,
  WORK_RESERVE_MS,
} from './times.js';
import type { Saved } from './verdict.js';

/** One attempt's hold on a key, from its acquire to its commit or release. Store errors reject. */
export class Lease<Write> {
  private writer: RecordWriter<Write>;
  private isEnding = false;
  private lastSave: Promise<Saved> | undefined;
  private nextSave: Promise<Saved> | undefined;
  private nextChange: Change = {};

  constructor(
    private readonly settings: Settings<Write>,
    private readonly request: KeyedRequest,
    private readonly invocation: Deadline,
  ) {
    this.writer = new RecordWriter(settings.store, firstRecord(request, settings.store), this);
  }

  get record() {
    return this.writer.record;
  }

  get checkpoints() {
    return this.writer.checkpoints;
  }

  async acquire(): Promise<Saved> {
    const { settings, request, writer: first } = this;
    const { store, atMostOnce, writesOnly } = settings;
    const recordAfter = (predecessor: KeyRecord | undefined) => {
      // This only spares the handler a run where the verdict is known. The key is taken by the commit.
      if (writesOnly) return undefined;
      this.writer = predecessor ? new RecordWriter(store, successorOf(predecessor, first.record), this) : first;
      return this.writer.recordWith(atMostOnce ? this.durably : {});
    };
    try {
      const deadline = this.invocation.minus(WORK_RESERVE_MS);
      const saved = (await acquire(settings, request, { recordAfter, writes: [] }, deadline)) as Saved;
      if (saved.kind === 'written' && this.checkpoints.hasPages) {
        await this.checkpoints.load(store, deadline, this.timesOf('running').lifeMs);
      }
      return saved;
    } catch (error) {
      // The write may have succeeded although its reply was lost. `atMostOnce` would take that for a run, and a durable
      // execution's lease would last for days. An execution that was being resumed has run before.
      if (atMostOnce || request.execution) {
        const state = request.execution && this.record.mayHaveRun ? 'interrupted' : 'refused';
        const deadline = this.invocation.minus(RESPONSE_RESERVE_MS);
        await deadline.within(UNDO_WAIT_MS).race(Promise.allSettled([this.writer.save({ state }, deadline)]));
      }
      throw error;
    }
  }

  /** Saves `checkpoints`. One save is on its way at a time, and the next takes along all that was set meanwhile. */
  checkpoint({ durable }: { durable: boolean }, deadline: Deadline): Promise<Saved> {
    if (durable) this.nextChange = this.durably;
    this.nextSave ??= Promise.allSettled([this.lastSave]).then(async () => {
      const change = this.nextChange;
      this.nextChange = {};
      this.nextSave = undefined;
      await this.writer.shorten(deadline);
      this.checkIsNotEnding();
      return this.writer.save(change, deadline);
    });
    this.lastSave = this.nextSave;
    return this.nextSave;
  }

  transaction(work: (client: unknown) => Promise<Entry>, deadline: Deadline): Promise<Saved> {
    return this.writer.transaction((client) => work(client).finally(() => this.checkIsNotEnding()), deadline);
  }

  async renew(deadline: Deadline): Promise<Saved> {
    // A renewal that overtook the commit would make the commit fail.
    if (this.isEnding) return WRITTEN;
    // Under REPEATABLE READ, each renewal would make the transaction fail again.
    if (this.writer.reruns > 0) throw new Error('The lease is not renewed while a transaction runs again.');
    return this.writer.save({}, deadline);
  }

  async commit(response: string, writes: readonly Write[], deadline: Deadline): Promise<Saved | ConditionFailed> {
    const { cache, store } = this.settings;
    const completion = completionOf(this.record, response);
    const startedAtMs = Date.now();
    try {
      const saved = await this.end(completion, writes, deadline);
      if (saved.kind !== 'written') return saved;
      cache?.add({ ...this.record, ...completion }, startedAtMs + this.timesOf('completed').lifeMs);
      if (this.checkpoints.hasPages) await this.checkpoints.dropPages(store, deadline);
      return saved;
    } finally {
      // If the commit did not land, the attempt goes on.
      this.isEnding = false;
    }
  }

  release(change: Change, deadline: Deadline): Promise<Saved> {
    return this.end(change, [], deadline) as Promise<Saved>;
  }

  /** Calls `onLost` if the key may have passed to another attempt. Returns the function that ends this. */
  keepAlive(onLost: () => void) {
    const { request, settings, invocation } = this;
    if (request.execution || settings.writesOnly || Number.isFinite(invocation.remainingMs)) return undefined;
    return keepRenewing(this.leaseMs, (deadline) => this.renew(deadline), onLost);
  }

  timesOf(state: KeyState): Times {
    const leaseMs = state === 'running' ? this.leaseMs : 0;
    const lifeMs = lifeMsOf(state === 'completed', this.request.keyTimeMs, this.settings.ttlMs, Date.now());
    return { leaseMs, lifeMs: Math.max(lifeMs, leaseMs) };
  }

  private end(change: Change, writes: readonly Write[], deadline: Deadline) {
    const { settings, request, record } = this;
    this.isEnding = true;
    if (!settings.writesOnly) return this.writer.saveWith(change, writes, deadline);
    // The handler has built its writes on our own operation id, and no earlier attempt's id has left a trace.
    const recordAfter = (predecessor: KeyRecord | undefined) => {
      this.writer = new RecordWriter(settings.store, { ...record, attempt: (predecessor?.attempt ?? 0) + 1 }, this);
      return this.writer.recordWith(change);
    };
    return acquire(settings, request, { recordAfter, writes }, deadline);
  }

  private checkIsNotEnding(): void {
    if (this.isEnding) throw new Error('The operation has already ended.');
  }

  private get durably(): Change {
    return this.settings.store.mayLoseWrites ? { durable: true } : {};
  }

  private get leaseMs(): number {
    // Nothing runs while a durable execution waits, so nothing could renew its lease.
    if (this.request.execution) return this.settings.leaseMs ?? UNFINISHED_LIFE_MS;
    const { remainingMs } = this.invocation;
    if (Number.isFinite(remainingMs)) return Math.ceil(Math.max(0, remainingMs)) + LEASE_MARGIN_MS;
    return this.settings.leaseMs ?? RENEWED_LEASE_MS;
  }
}
