import type { Item } from '../../../shared/database.js';
import type { KeyRecord, NewRecord } from '../../core/record.js';
import type { Snapshot } from '../../core/store.js';
import { expiryOf, pack, type Table, unpack } from './packed-text.js';

/** Has every attribute that a key can have. Those that this one lacks are `undefined`. */
export async function itemOf(record: NewRecord, table: Table): Promise<Item> {
  const { id, leaseMs, lifeMs, durable, response, checkpoints, ...content } = record;
  const nowMs = Date.now();
  return {
    ...content,
    pk: id,
    mayHaveRun: record.mayHaveRun || undefined,
    leaseEndsAtMs: leaseMs && nowMs + leaseMs,
    ...expiryOf(nowMs + lifeMs),
    answer: response && (await pack(response, nowMs + lifeMs, table)),
    checkpoints: checkpoints && (await pack(checkpoints, nowMs + lifeMs, table)),
  };
}

export async function snapshotOf(item: Item | undefined, table: Table): Promise<Snapshot> {
  const nowMs = Date.now();
  // The parts of an expired record may be gone.
  if (!item || item.expiresAtMs <= nowMs) return { record: undefined, nowMs };
  const response = item.answer && (await unpack(item.answer, table));
  const checkpoints = item.checkpoints && (await unpack(item.checkpoints, table));
  const { pk, expiresAt, answer, revision = 0, ...content } = item;
  // Format 1 kept only how the last attempt ended.
  const mayHaveRun = item.format === 1 ? item.attempt > 1 || item.state === 'interrupted' : item.mayHaveRun === true;
  return { record: { ...(content as KeyRecord), id: pk, revision, mayHaveRun, response, checkpoints }, nowMs };
}
