import {
  type Change,
  CLOCK_SKEW_MS,
  createdAtMsOf,
  eventOfItem,
  type PaymentEvent,
  type PaymentsTable,
  type Services,
  toRecord,
} from '../../payments/index.js';
import type { Item } from '../../shared/database.js';
import { ALL_TIME, type DateRange } from '../../shared/date-range.js';
import { recordItemsIn } from './records.js';

// The reconciler's late scan may be the first to record an object.
const FIRST_VERSION_WITHIN_MS = 2 * 86400_000;

/** Events for every record that may have changed in the range, made from the record as it is now. */
export async function* rebuildEvents(services: Services, { fromMs, toMs }: DateRange): AsyncGenerator<PaymentEvent> {
  const createdByThen = { fromMs: 0, toMs: Math.min(toMs + CLOCK_SKEW_MS, ALL_TIME.toMs) };
  for await (const item of recordItemsIn(services, createdByThen)) {
    if (lastChangedAtMs(item) >= fromMs - CLOCK_SKEW_MS) yield* eventsOf(services.table, item);
  }
}

// Format 1 did not store when a record changed, so any of its later versions may be recent.
const lastChangedAtMs = ({ updatedAtMs, version, id }: Item): number =>
  updatedAtMs ?? (version === 1 ? createdAtMsOf(id) + FIRST_VERSION_WITHIN_MS : Number.POSITIVE_INFINITY);

/** The event that announced the present status, the latest event, and one for each dispute. */
function* eventsOf(table: PaymentsTable, item: Item): Generator<PaymentEvent> {
  const record = toRecord(item);
  if (record.status === 'unresolved') return;
  const eventOf = (change: Omit<Change, 'previous'>) =>
    eventOfItem(table.writesOf({ ...change, previous: record })[0]?.Put?.Item ?? {});
  if (record.kind === 'refund') return yield eventOf({ record, event: `refund.${record.status}` });

  // Each keeps its original version, and so its id. A consumer that has seen it will drop it.
  const statusVersion = record.statusVersion ?? (record.version === 1 ? 1 : undefined);
  if (statusVersion) {
    const asItWas = { ...record, version: statusVersion, amountRefunded: 0 };
    yield eventOf({ record: asItWas, event: `payment.${record.status}` });
  }
  if (statusVersion !== record.version) {
    yield eventOf({ record, event: item.event ?? 'payment.updated', disputeId: item.eventDispute });
  }
  // The version at which an earlier dispute changed is not stored. A repeat under a new id is better than a loss.
  for (const { id, status } of record.disputes.filter(({ id }) => id !== item.eventDispute)) {
    const event = eventOf({ record, event: `dispute.${status}`, disputeId: id });
    yield { ...event, eventId: `${event.eventId}_${id}` };
  }
}
