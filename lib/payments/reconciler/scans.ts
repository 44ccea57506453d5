import { DescribeTableCommand } from '@aws-sdk/client-dynamodb';
import type { DateRange } from '../../shared/date-range.js';
import type { Deadline } from '../../shared/deadline.js';
import { forEachAtMost } from '../../shared/for-each-at-most.js';
import type { Kind, ProviderObject } from '../domain/provider-objects.js';
import { hasOwnLabel, recordObject } from '../operations/record.js';
import { CLOCK_SKEW_MS, patiently } from '../providers/provider.js';
import type { PaymentsTable } from '../store/payments-table.js';
import type { Run } from './run.js';

const DAY_MS = 86400_000;
/** Each window starts this far inside the one before, for wrong clocks and for objects that are listed late. */
const OVERLAP_MS = CLOCK_SKEW_MS + 60_000;
/** The secret before a new one may have been another account's, by mistake, for at most this long. */
const NEW_SECRET_LOOKS_BACK_MS = 30 * DAY_MS;
const OBJECTS_AT_ONCE = 8;

/** How far a scan has come. */
interface Cursor {
  /** It has read everything that was made before this. */
  readonly doneUntilMs: number;
  /** It is reading on to `toMs`. Lists run newest first, and it goes on below the object `after`. */
  readonly page?: { readonly toMs: number; readonly after: string };
}

/** How far the scan's slowest and its furthest cursor have come, if it has ever run. */
export async function progressOf(table: PaymentsTable, scan: string, deadline: Deadline) {
  const items = await table.getPartition(`reconciler#${table.mode}`, `cursor#${scan}#`, deadline);
  const times: number[] = items.map(({ cursor }) => cursor.doneUntilMs);
  return times.length > 0 ? { slowestMs: Math.min(...times), furthestMs: Math.max(...times) } : undefined;
}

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

/** No request can have reached the provider before this. */
export async function tableCreatedAtMs(table: PaymentsTable, deadline: Deadline): Promise<number> {
  const describe = () => table.database.client.send(new DescribeTableCommand({ TableName: table.tableName }));
  return (await deadline.bound(describe)).Table?.CreationDateTime?.getTime() ?? Date.now();
}

/** Earlier releases charged before they recorded. This reads a day around where their scan of payments stopped. */
export async function scanOldPayments(run: Run): Promise<void> {
  const stoppedAtMs = (await progressOf(run.services.table, 'payments', run.services.deadline))?.furthestMs;
  if (!stoppedAtMs) return;
  const range = { fromMs: stoppedAtMs - DAY_MS, toMs: stoppedAtMs + DAY_MS };
  await scan(run, 'old-payments', 'payment', range);
  // What the provider finishes late after a 500, it lists under the time of the request.
  if (run.startedAtMs > range.toMs + DAY_MS) await scan(run, 'old-late-payments', 'payment', range);
}

/** Reads one of the provider's lists until it has caught up. It saves its place after every page. */
async function scan(run: Run, name: string, kind: Kind, range: DateRange): Promise<void> {
  const { table, deadline } = run.services;
  const provider = await run.services.provider();
  const targetMs = Math.min(run.startedAtMs, range.toMs);
  // Each secret has its own cursor, because it may be another account's. Earlier releases also had one for each shard.
  const key = { pk: `reconciler#${table.mode}`, sk: `cursor#${name}#1#0#${provider.credential}` };
  let cursor: Cursor = (await table.getItem(key, deadline))?.cursor ?? { doneUntilMs: range.fromMs };
  try {
    while (cursor.doneUntilMs < targetMs) {
      const { doneUntilMs, page: { toMs, after } = { toMs: targetMs } } = cursor;
      const query = { kind, fromMs: doneUntilMs - OVERLAP_MS, toMs, after };
      const { objects, next } = await patiently(deadline, () => provider.list(query, deadline));
      await recordPage(run, objects);
      cursor = next ? { doneUntilMs, page: { toMs, after: next } } : { doneUntilMs: toMs };
      // Any cursor ever saved is true, so two runs at once can only repeat work.
      await table.database.write([table.put({ ...key, cursor })], deadline);
    }
  } finally {
    run.noteLag(Math.min(Date.now(), range.toMs) - cursor.doneUntilMs);
  }
}

/** Rejects unless all of the page is recorded, so that the cursor passes nothing. */
async function recordPage(run: Run, objects: readonly ProviderObject[]): Promise<void> {
  const { services } = run;
  const failedIds: string[] = [];
  await forEachAtMost(OBJECTS_AT_ONCE, objects, async (object) => {
    if (object.kind === 'payment' && !(await hasOwnLabel(services, object))) return;
    if (!(await run.tryObject(object.providerId, () => recordObject(services, object))))
      failedIds.push(object.providerId);
  });
  if (failedIds.length > 0) throw new Error(`The scan has stopped at ${failedIds.join(', ')}.`);
}
