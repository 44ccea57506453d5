import { forEachAtMost } from '../../shared/for-each-at-most.js';
import { isUpToDate } from '../domain/changes.js';
import { labelledAddress } from '../domain/labels.js';
import type { Address } from '../domain/model.js';
import type { Kind, ProviderObject } from '../domain/provider-objects.js';
import { hasOwnLabel, Recorder } from '../operations/record.js';
import type { Services } from '../operations/services.js';
import { CLOCK_SKEW_MS } from '../providers/provider.js';
import {
  type Cursor,
  doneUntilMsOf,
  getCursors,
  putCursor,
  type SavedCursor,
  type Slice,
  tableCreatedAtMs,
} from '../store/cursors.js';
import { park } from '../store/parked.js';
import type { Run } from './run.js';

const HOUR_MS = 3600_000;
const MAX_WINDOW_MS = 24 * HOUR_MS;
// Even before the table was made, which may have replaced an earlier one.
const FIRST_RUN_LOOKS_BACK_MS = 7 * 24 * HOUR_MS;
// Each cursor covers fixed time slices, so changing this interval invalidates saved cursors.
const ROUND_MS = 15 * 60_000;
const PAYMENTS_AT_ONCE = 16;
/** Each window starts this far inside the one before, for wrong clocks and for objects that are listed a little late. */
const SCAN_OVERLAP_MS = CLOCK_SKEW_MS + 60_000;

/** Reads a shard's part of one of the provider's lists until it has caught up. It saves its place after every page. */
export async function scan(run: Run, shard: number, kind: Kind, range?: Slice): Promise<void> {
  const { services } = run;
  const { table, deadline } = services;
  const name = range ? `old-${kind}s` : `${kind}s`;
  const targetMs = Math.min(run.startedAtMs, range?.toMs ?? run.startedAtMs);
  const key = { scan: name, shards: table.shards, shard, credential: (await services.provider()).credential };
  const saved = await savedCursor(services, name, shard);
  let cursor = saved ?? { doneUntilMs: Math.min(range?.fromMs ?? (await firstStartMs(run)), targetMs) };
  try {
    if (!saved) await putCursor(table, { ...key, cursor }, deadline);
    while (cursor.window || cursor.doneUntilMs < targetMs) {
      const { toMs, unfinished } = cursor.window ?? nextWindow(cursor.doneUntilMs, targetMs, key);
      const [slice, ...later] = unfinished;
      const remaining = slice ? [...(await scanPage(run, kind, slice)), ...later] : [];
      const next: Cursor =
        remaining.length > 0 ? { ...cursor, window: { toMs, unfinished: remaining } } : { doneUntilMs: toMs };
      await putCursor(table, { ...key, cursor: next }, deadline);
      cursor = next;
    }
  } finally {
    run.noteLag(Math.min(Date.now(), range?.toMs ?? Date.now()) - cursor.doneUntilMs);
  }
}

/** Earlier releases charged before they recorded, and scanned the payments. This goes on for a day from where they stopped. */
export async function scanOldPayments(run: Run, shard: number): Promise<void> {
  const { table, deadline } = run.services;
  const stoppedAtMs = doneUntilMsOf(await getCursors(table, 'payments', deadline));
  if (stoppedAtMs) await scan(run, shard, 'payment', { fromMs: stoppedAtMs, toMs: stoppedAtMs + MAX_WINDOW_MS });
}

/** A scan's cursors in the account of the present secret. Another account's say nothing about this one's lists. */
async function cursorsOfAccount(services: Services, name: string): Promise<SavedCursor[]> {
  const { table, deployment, deadline } = services;
  const [saved, provider] = await Promise.all([getCursors(table, name, deadline), services.provider()]);
  const own = saved.filter(({ credential = provider.credential }) => credential === provider.credential);
  const doneUntilMs = doneUntilMsOf(own) ?? 0;
  for (const other of saved) {
    // Telling the account takes a read from the provider, so it is only done for a cursor that would help.
    if (!other.credential || own.includes(other) || other.cursor.doneUntilMs <= doneUntilMs) continue;
    if (await deployment.isSameAccount(other.credential, provider, deadline)) own.push(other);
  }
  return own;
}

/** The shard's own cursor, unless a team of another size has come further. */
async function savedCursor(services: Services, name: string, shard: number): Promise<Cursor | undefined> {
  const cursors = await cursorsOfAccount(services, name);
  const doneUntilMs = doneUntilMsOf(cursors);
  const own = cursors.filter((saved) => saved.shards === services.table.shards && saved.shard === shard);
  const candidates = [...own.map(({ cursor }) => cursor).reverse(), ...(doneUntilMs ? [{ doneUntilMs }] : [])];
  return candidates.sort((a, b) => b.doneUntilMs - a.doneUntilMs)[0];
}

async function firstStartMs({ services: { table, deadline }, startedAtMs }: Run): Promise<number> {
  // Every slice is a call, so many shards looking back for days would take long to catch up.
  const lookBackMs = Math.round(FIRST_RUN_LOOKS_BACK_MS / table.shards);
  return Math.min(await tableCreatedAtMs(table, deadline), startedAtMs - lookBackMs);
}

function nextWindow(doneUntilMs: number, targetMs: number, { shard, shards }: { shard: number; shards: number }) {
  const toMs = Math.min(targetMs, doneUntilMs + MAX_WINDOW_MS);
  return { toMs, unfinished: slicesOf({ fromMs: doneUntilMs - SCAN_OVERLAP_MS, toMs }, shard, shards) };
}

/** A shard's part of a window. A list can only be read page by page, so each shard gets a slice of every round. */
function slicesOf(window: Slice, shard: number, shards: number): Slice[] {
  if (shards === 1) return [window];
  const slices: Slice[] = [];
  for (let round = Math.floor(window.fromMs / ROUND_MS); round * ROUND_MS <= window.toMs; round++) {
    const edgeMs = (index: number) => Math.round((round + index / shards) * ROUND_MS);
    slices.push({ fromMs: Math.max(window.fromMs, edgeMs(shard)), toMs: Math.min(window.toMs, edgeMs(shard + 1)) });
  }
  return slices.filter(({ fromMs, toMs }) => fromMs <= toMs);
}

/** Returns what is left of the slice. */
async function scanPage(run: Run, kind: Kind, slice: Slice): Promise<Slice[]> {
  const { services } = run;
  const { table, deployment, deadline } = services;
  const provider = await services.provider();
  const { objects, next } = await run.patiently(() => provider.list({ kind, ...slice }, deadline));
  const [first] = objects;
  const witnessId = first?.kind === 'payment' ? first.providerId : first?.paymentProviderId;
  if (witnessId) await deployment.rememberWitness({ credential: provider.credential, witnessId }, deadline);

  // One payment's objects take turns, because each of them rewrites that payment.
  const byPayment = new Map<string | null, ProviderObject[]>();
  for (const object of await withNews(services, objects)) {
    const paymentProviderId = object.kind === 'payment' ? object.providerId : object.paymentProviderId;
    byPayment.set(paymentProviderId, [...(byPayment.get(paymentProviderId) ?? []), object]);
  }
  const recorder = new Recorder(services);
  await forEachAtMost(PAYMENTS_AT_ONCE, byPayment.values(), async (group) => {
    for (const object of group) {
      const { kind: objectKind, providerId } = object;
      if (await run.tryObject(providerId, () => recorder.record(object))) continue;
      await park(table, { kind: 'parked', objectKind, providerId, sinceMs: Date.now() }, deadline);
    }
  });
  return next ? [{ ...slice, after: next }] : [];
}

/** A page without other systems' payments, and without the objects whose records are right already, as most are. */
async function withNews(services: Services, objects: readonly ProviderObject[]): Promise<ProviderObject[]> {
  const candidates: ProviderObject[] = [];
  const addresses: Address[] = [];
  for (const object of objects) {
    const isOwn = object.kind !== 'dispute' && (await hasOwnLabel(services, object));
    // A recorded payment whose labels were cleared is kept up to date by its checks.
    if (isOwn || object.kind !== 'payment') candidates.push(object);
    const address = isOwn && labelledAddress(object);
    if (address) addresses.push(address);
  }
  // One unreadable record must not hold up the page: each object is then read by itself.
  const records = await services.table.peek(addresses, services.deadline).catch(() => []);
  const recordsByProviderId = new Map(records.map((record) => [record.providerId, record]));
  return candidates.filter((object) => {
    const record = recordsByProviderId.get(object.providerId);
    return !record || object.kind === 'dispute' || !isUpToDate(record, object);
  });
}
