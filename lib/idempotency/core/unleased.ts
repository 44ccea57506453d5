import { randomUUID } from 'node:crypto';
import type { Deadline } from '../../shared/deadline.js';
import { acquire, firstRecord, firstSnapshot, verdictOf } from './acquire.js';
import { Checkpoints } from './checkpoints.js';
import { type Claim, type Release, type Saved, withoutWrites } from './claim.js';
import { decide, lifeMsOf } from './decide.js';
import type { Settings } from './protocol.js';
import { completionOf, type KeyRecord, type RecordContent } from './record.js';
import type { KeyedRequest } from './request.js';
import { type Store, WRITTEN } from './store.js';
import { WORK_RESERVE_MS } from './times.js';

/** For `writesOnly`: the handler runs first, and the commit is also the acquire. */
export class LateClaim<Write> implements Claim<Write> {
  record: RecordContent;
  readonly checkpoints: Checkpoints;

  constructor(
    private readonly settings: Settings<Write>,
    private readonly request: KeyedRequest,
    private readonly invocation: Deadline,
  ) {
    this.record = firstRecord(request, settings.store);
    this.checkpoints = new Checkpoints(this.record);
  }

  /** Takes nothing yet, and only spares the handler a run where the verdict is already known. */
  async acquire(): Promise<Saved> {
    const snapshot = await firstSnapshot(this.settings, this.request, this.invocation.minus(WORK_RESERVE_MS));
    const decision = decide(snapshot, this.request, this.settings);
    if (decision.kind === 'acquire' || decision.kind === 'takeOver') return WRITTEN;
    return verdictOf(decision, snapshot, this.settings);
  }

  // `RunningOperation` refuses these under `writesOnly`.
  checkpoint = nothingToSave;
  transaction = nothingToSave;

  commit(response: string, writes: readonly Write[], deadline: Deadline) {
    return this.claim(completionOf(this.record, response), writes, deadline);
  }

  async release({ state, mayHaveRun, forget }: Release, deadline: Deadline): Promise<Saved> {
    return forget ? WRITTEN : withoutWrites(await this.claim({ state, mayHaveRun }, [], deadline));
  }

  private async claim(change: Partial<RecordContent>, writes: readonly Write[], deadline: Deadline) {
    const { settings, request } = this;
    const lifeMs = lifeMsOf(change.state === 'completed', request.keyTimeMs, settings.ttlMs, Date.now());
    const expiresAtMs = Date.now() + lifeMs;
    // The handler has built its writes on our own operation id, and no earlier attempt's id has left a trace.
    const recordAfter = (predecessor: KeyRecord | undefined) => {
      this.record = { ...this.record, attempt: (predecessor?.attempt ?? 0) + 1 };
      return { ...this.record, ...change, leaseMs: 0, lifeMs };
    };
    const result = await acquire(settings, request, { recordAfter, writes }, deadline);
    if (result.kind === 'written') settings.cache?.add({ ...this.record, ...change }, expiresAtMs);
    return result;
  }
}

const nothingToSave = async () => WRITTEN;

/** For a request without a key: nothing is saved but the handler's writes and transactions. */
export function unkeyedClaim<Write>(store: Store<Write>): Claim<Write> {
  // The id makes its step keys its own.
  const record = firstRecord({ id: randomUUID(), tenant: '', subject: '', fingerprint: '' }, {});
  return {
    record,
    checkpoints: new Checkpoints(record),
    acquire: nothingToSave,
    checkpoint: nothingToSave,
    async transaction(work, deadline) {
      await store.transaction?.(async (client) => void (await work(client)), deadline);
      return WRITTEN;
    },
    commit: async (_response, writes, deadline) =>
      writes.length > 0 && store.transact ? store.transact(writes, deadline) : WRITTEN,
    release: nothingToSave,
  };
}
