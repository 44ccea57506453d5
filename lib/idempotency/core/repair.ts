import { randomUUID } from 'node:crypto';
import { Deadline } from '../../shared/deadline.js';
import { timeOfKeyMs } from '../../shared/timed-key.js';
import { expectationOf } from './acquire.js';
import { Checkpoints, entryOf } from './checkpoints.js';
import { lifeMsOf, liveRecordOf } from './decide.js';
import { toJson } from './json-value.js';
import { type KeyValue, readKeyValue } from './key.js';
import { type KeyStatus, statusOfKey } from './key-status.js';
import type { Protocol } from './protocol.js';
import { completionOf, keyId, outcomeIsUnknown, type RecordContent } from './record.js';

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

type Change = (record: RecordContent, checkpoints: Checkpoints) => Partial<RecordContent>;

/** For the keys of one function or service. */
export function keyRepair<Result>(
  { store, ttlMs }: Protocol<unknown>,
  scope: string,
  tenantOf: (given: string | undefined) => string,
  serialize: (result: Result) => string,
): KeyRepair<Result> {
  const deadline = Deadline.of();

  async function find(address: KeyAddress) {
    const reading = readKeyValue(address?.key);
    if ('code' in reading)
      throw new TypeError('Give the key as { key, tenant }, with a string, an integer or an array.');
    const snapshot = await store.get(keyId(scope, tenantOf(address.tenant?.toString()), reading.key), deadline);
    return { found: liveRecordOf(snapshot), nowMs: snapshot.nowMs, keyTimeMs: timeOfKeyMs(reading.key) };
  }

  async function repair(address: KeyAddress, force: boolean | undefined, change: Change): Promise<void> {
    const { found, nowMs, keyTimeMs } = await find(address);
    if (!found) throw new Error('The key is unused or has expired. Check its name and its tenant.');
    if (found.state === 'completed') throw new Error('The key is completed, and a stored result never changes.');
    const { leaseEndsAtMs, expiresAtMs: _expiry, ...content } = found;
    if (leaseEndsAtMs > nowMs && !force) {
      const until = new Date(leaseEndsAtMs).toISOString();
      throw new Error(`An attempt holds the key until ${until}. Wait, or pass { force: true } if it is dead.`);
    }
    const checkpoints = new Checkpoints(found);
    await checkpoints.load(store, deadline, lifeMsOf(found.state, keyTimeMs, ttlMs, nowMs));
    // The new owner fences off an attempt that is still running. The format stays, since the fingerprint does.
    const state = found.state === 'running' ? 'interrupted' : found.state;
    const taken = { ...content, state, owner: randomUUID(), revision: 1, mayHaveRun: outcomeIsUnknown(found) };
    const record = { ...taken, ...change(found, checkpoints) };
    const lifeMs = lifeMsOf(record.state, keyTimeMs, ttlMs, nowMs);
    const result = await store.put({ ...record, leaseMs: 0, lifeMs }, expectationOf(found), [], deadline);
    if (result.kind === 'taken' && result.record?.owner !== record.owner) {
      throw new Error('The key changed in the meantime, and was not repaired. Inspect it again.');
    }
    if (record.state === 'completed') await checkpoints.dropPages(store, deadline);
  }

  return {
    async inspect(address) {
      const { found, nowMs } = await find(address);
      if (!found) return undefined;
      const checkpoints = new Checkpoints(found);
      await checkpoints.load(store, deadline);
      return statusOfKey(found, nowMs, checkpoints);
    },

    resolve: (address: KeyAddress, result: Result, { step, force }: RepairOptions = {}) =>
      repair(address, force, (record, checkpoints) => {
        if (step === undefined) return completionOf(record, serialize(result));
        const finished = entryOf(openStep(checkpoints, step), { state: 'finished', json: toJson(result) });
        return { checkpoints: checkpoints.text(finished) };
      }),

    release: (address, { step, force } = {}) =>
      repair(address, force, (_record, checkpoints) => {
        const started = Object.keys(checkpoints.steps).filter((name) => checkpoints.step(name)?.state === 'started');
        const names = step === undefined ? started : [openStep(checkpoints, step)];
        return { state: 'refused', checkpoints: checkpoints.text(...names.map((name) => entryOf(name))) };
      }),
  };
}

/** The name, if the step has run and has no result. A misspelled one would otherwise pass in silence. */
function openStep(checkpoints: Checkpoints, name: string): string {
  const state = checkpoints.step(name)?.state;
  if (state === 'started' || state === 'notStored') return name;
  throw new Error(`The step ${JSON.stringify(name)} ${state ? 'has finished' : 'has not started'}: nothing to repair.`);
}
