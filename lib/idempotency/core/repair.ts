import { randomUUID } from 'node:crypto';
import { Deadline } from '../../shared/deadline.js';
import { timeOfKeyMs } from '../../shared/timed-key.js';
import { expectationOf } from './acquire.js';
import { Checkpoints } from './checkpoints.js';
import { lifeMsOf, liveRecordOf } from './decide.js';
import { toJson } from './json-value.js';
import { type KeyValue, readKeyValue } from './key.js';
import { type KeyStatus, statusOfKey } from './key-status.js';
import { completionOf, keyId, outcomeIsUnknown, type RecordContent } from './record.js';
import { entryOf, type StepState, stepsOf } from './steps.js';
import type { Store } from './store.js';

export interface KeyAddress {
  readonly key: KeyValue;
  /** As `operation.tenant` gives it. */
  readonly tenant?: string | number;
}

export interface RepairOptions {
  /** Repairs this step only. The next delivery then goes on with the operation. */
  readonly step?: string;
  /** Also takes the key from an attempt that holds its lease. Only for one that is known to be dead. */
  readonly force?: boolean;
}

/** For an operator who has found out what became of a key whose outcome is unknown. A stored result never changes. */
export interface KeyRepair<Result = unknown> {
  /** Nothing if the key is unused or has expired. */
  inspect(address: KeyAddress): Promise<KeyStatus | undefined>;
  /** It took effect: every repeat gets `result`. */
  resolve(address: KeyAddress, result: Result, options?: RepairOptions & { step?: undefined }): Promise<void>;
  resolve(address: KeyAddress, result: unknown, options: RepairOptions & { step: string }): Promise<void>;
  /** It took no effect: the next delivery runs, as the same operation and with its finished steps. */
  release(address: KeyAddress, options?: RepairOptions): Promise<void>;
}

/** The keys of one function or service. */
export interface KeySpace<Result> {
  readonly store: Store<unknown>;
  readonly ttlMs: number;
  readonly scope: string;
  tenantOf(given: string | undefined): string;
  serialize(result: Result): string;
}

type Change = (record: RecordContent, checkpoints: Checkpoints) => Partial<RecordContent>;

export function keyRepair<Result>({ store, ttlMs, scope, tenantOf, serialize }: KeySpace<Result>): KeyRepair<Result> {
  function locate(address: KeyAddress) {
    const reading = readKeyValue(address?.key);
    if ('code' in reading) {
      throw new TypeError('Give the key as { key, tenant }, with a string, an integer or an array.');
    }
    return { id: keyId(scope, tenantOf(address.tenant?.toString()), reading.key), keyTimeMs: timeOfKeyMs(reading.key) };
  }

  async function repair(address: KeyAddress, force: boolean | undefined, change: Change): Promise<void> {
    const { id, keyTimeMs } = locate(address);
    const snapshot = await store.get(id, Deadline.of());
    const found = liveRecordOf(snapshot);
    if (!found) throw new Error('The key is unused or has expired. Check its name and its tenant.');
    if (found.state === 'completed') throw new Error('The key is completed, and a stored result never changes.');
    if (found.leaseEndsAtMs > snapshot.nowMs && !force) {
      const until = new Date(found.leaseEndsAtMs).toISOString();
      throw new Error(`An attempt holds the key until ${until}. Wait, or pass { force: true } if it is dead.`);
    }
    // The new owner fences off an attempt that is still running. The format stays, since the fingerprint does.
    const { leaseEndsAtMs: _lease, expiresAtMs: _expiry, ...content } = found;
    const state = found.state === 'running' ? 'interrupted' : found.state;
    const taken = { ...content, state, owner: randomUUID(), revision: 1, mayHaveRun: outcomeIsUnknown(found) };
    const checkpoints = new Checkpoints(found);
    await checkpoints.load(store, Deadline.of(), lifeMsOf(false, keyTimeMs, ttlMs, snapshot.nowMs));
    const record = { ...taken, ...change(found, checkpoints) };
    const lifeMs = lifeMsOf(record.state === 'completed', keyTimeMs, ttlMs, snapshot.nowMs);
    const result = await store.put({ ...record, leaseMs: 0, lifeMs }, expectationOf(found), [], Deadline.of());
    if (result.kind === 'taken' && result.record?.owner !== record.owner) {
      throw new Error('The key changed in the meantime, and was not repaired. Inspect it again.');
    }
    if (record.state === 'completed') await checkpoints.dropPages(store, Deadline.of());
  }

  return {
    async inspect(address) {
      const snapshot = await store.get(locate(address).id, Deadline.of());
      const record = liveRecordOf(snapshot);
      const checkpoints = record && new Checkpoints(record);
      await checkpoints?.load(store, Deadline.of());
      return statusOfKey(snapshot, checkpoints);
    },

    resolve: (address: KeyAddress, result: Result, { step, force }: RepairOptions = {}) =>
      repair(address, force, (record, checkpoints) =>
        step === undefined
          ? completionOf(record, serialize(result))
          : withSteps(checkpoints, [openStep(checkpoints, step)], { state: 'finished', json: toJson(result) }),
      ),

    release: (address, { step, force } = {}) =>
      repair(address, force, (_record, checkpoints) => {
        const started = [...stepsOf(checkpoints)].filter(([, { state }]) => state === 'started');
        const names = step === undefined ? started.map(([name]) => name) : [openStep(checkpoints, step)];
        return { state: 'refused', ...withSteps(checkpoints, names, undefined) };
      }),
  };
}

/** The name, if the step has run and has no result. A misspelled one would otherwise pass in silence. */
function openStep(checkpoints: Checkpoints, name: string): string {
  const state = stepsOf(checkpoints).get(name)?.state;
  if (state === 'started' || state === 'notStored') return name;
  throw new Error(`The step ${JSON.stringify(name)} ${state ? 'has finished' : 'has not started'}: nothing to repair.`);
}

const withSteps = (checkpoints: Checkpoints, names: string[], step: StepState | undefined) => ({
  checkpoints: checkpoints.text(...names.map((name) => entryOf(name, step))),
});
