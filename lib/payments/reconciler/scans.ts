import type { DateRange } from '../../shared/date-range.js';
import { forEachAtMost } from '../../shared/for-each-at-most.js';
import { isUpToDate } from '../domain/changes.js';
import { labelledAddress } from '../domain/labels.js';
import type { Address } from '../domain/model.js';
import type { Kind, ProviderObject } from '../domain/provider-objects.js';
import { hasOwnLabel, Recorder } from '../operations/record.js';
import type { Services } from '../operations/services.js';
import { CLOCK_SKEW_MS } from '../providers/provider.js';
import { type Cursor, getCursor, progressOf, putCursor, tableCreatedAtMs } from '../store/cursors.js';
import { park } from '../store/parked.js';
import type { Run } from './run.js';

const DAY_MS = 86400_000;
/** Each window starts this far inside the one before, for wrong clocks and for objects that are listed a little late. */
const OVERLAP_MS = CLOCK_SKEW_MS + 60_000;
/** The secret before a new one may have been another account's, by mistake, for at most this long. */
const NEW_SECRET_LOOKS_BACK_MS = 30 * DAY_MS;
const PAYMENTS_AT_ONCE = 16;

/** Anyone can make a refund or a dispute, so only a scan finds them all. Payments have records, and are read by id. */
export async function scanAll(run: Run, kind: 'refund' | 'dispute'): Promise<void> {
  const { table, deadline } = run.services;
  const name = `${kind}s`;
  const progress = await progressOf(table, name, deadline);
  const fromMs = progress
    ? Math.max(progress.slowestMs, progress.furthestMs - NEW_SECRET_LOOKS_BACK_MS)
    : await tableCreatedAtMs(table, deadline);
  await scan(run, name, kind, { fromMs, toMs: Number.POSITIVE_INFINITY });
}

/** Earlier releases charged before they recorded, and scanned the payments. This reads a day around where they stopped. */
export async function scanOldPayments(run: Run): Promise<void> {
  const stoppedAtMs = (await progressOf(run.services.table, 'payments', run.services.deadline))?.furthestMs;
  if (stoppedAtMs) {
    await scan(run, 'old-payments', 'payment', { fromMs: stoppedAtMs - DAY_MS, toMs: stoppedAtMs + DAY_MS });
  }
}

/** Reads one of the provider's lists until it has caught up. It saves its place after every page. */
async function scan(run: Run, name: string, kind: Kind, range: DateRange): Promise<void> {
  const { table, deadline } = run.services;
  const provider = await run.services.provider();
  const targetMs = Math.min(run.startedAtMs, range.toMs);
  let cursor: Cursor = (await getCursor(table, name, provider.credential, deadline)) ?? { doneUntilMs: range.fromMs };
  try {
    while (cursor.doneUntilMs < targetMs) {
      const { doneUntilMs, page: { toMs, after } = { toMs: targetMs } } = cursor;
      const query = { kind, fromMs: doneUntilMs - OVERLAP_MS, toMs, after };
      const { objects, next } = await run.patiently(() => provider.list(query, deadline));
      await recordPage(run, objects);
      cursor = next ? { doneUntilMs, page: { toMs, after: next } } : { doneUntilMs: toMs };
      await putCursor(table, name, provider.credential, cursor, deadline);
    }
  } finally {
    run.noteLag(Math.min(Date.now(), range.toMs) - cursor.doneUntilMs);
  }
}

async function recordPage(run: Run, objects: readonly ProviderObject[]): Promise<void> {
  const { services } = run;
  const { table, deadline } = services;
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
