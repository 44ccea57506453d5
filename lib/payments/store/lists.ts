import { type DateRange, isInRange } from '../../shared/date-range.js';
import { hexTime } from '../../shared/ids.js';
import { type Address, createdAtMsOf, type MoneyRecord, type Payment, type Refund } from '../domain/model.js';
import type { Services } from '../operations/services.js';
import {
  listPartitionOf,
  POINTER_FIELDS,
  type PointerField,
  pointerPartitionOf,
  recordKeyOf,
  toPayment,
  toRefund,
} from './items.js';
import { migratedShards } from './migration.js';
import { type Keys, LIST_INDEX, queryOf, TABLE_KEYS } from './tables.js';

const ID_PREFIX = { payment: 'pay_', refund: 're_' } as const;
// Until the migration has seen every record, any number of shards that format 1 allowed may be in use.
const MOST_SHARDS_OF_FORMAT_1 = 200;
const MOST_KEYS_PER_CALL = 100;
/** How many of an order's payments one page looks through for a customer's. */
const MOST_CANDIDATES = 500;

/** Newest first. */
export interface Page<Entry> {
  readonly entries: Entry[];
  /** The id after which the next page starts. A page can be short, or empty, and still have one. */
  readonly nextAfter: string | undefined;
}

/** A payment must have every value of the filter that is given. */
export interface PageRequest extends Readonly<Partial<Record<PointerField | 'providerId', string>>> {
  readonly tenant: string;
  readonly limit: number;
  /** The id of the last entry seen. */
  readonly cursor: string | undefined;
  readonly created: DateRange;
}

/** `notReady` means that the list would leave out records that the migration or a new index has not reached. */
export type Listing<Entry> = Page<Entry> | 'notReady';

export async function listPayments(services: Services, request: PageRequest): Promise<Listing<Payment>> {
  const { providerId, reference, customer } = request;
  if (providerId) return withProviderId(services, providerId, request);
  if (reference) return pointedAt(services, 'reference', request);

  const shards = await migratedShards(services);
  if (customer) return shards ? pointedAt(services, 'customer', request) : 'notReady';
  const items = await listShards(services, 'payment', shards ?? MOST_SHARDS_OF_FORMAT_1, request);
  return toPage(items.map(toPayment), request);
}

export async function listRefunds(services: Services, request: PageRequest): Promise<Listing<Refund>> {
  const shards = await migratedShards(services);
  return shards ? toPage((await listShards(services, 'refund', shards, request)).map(toRefund), request) : 'notReady';
}

/** Nothing if there is no such payment. */
export async function listRefundsOfPayment(services: Services, payment: Address, request: PageRequest) {
  const before = firstIdAfter('refund', request);
  // Read backwards, the payment comes after its oldest refund.
  const items = await newestFirst(services, TABLE_KEYS, recordKeyOf(payment).pk, before, request.limit + 1);
  if (items.length === 0) return undefined;
  return toPage(items.filter(({ kind }) => kind === 'refund').map(toRefund), request);
}

/** Enough items for a page, and one more if there is another page. */
async function listShards(services: Services, kind: MoneyRecord['kind'], oldShards: number, request: PageRequest) {
  const shards = Math.max(oldShards, await services.deployment.highestShards(services.deadline));
  const before = firstIdAfter(kind, request);
  const pages = Array.from({ length: shards }, (_, shard) =>
    newestFirst(services, LIST_INDEX, listPartitionOf(request.tenant, kind, shard), before, request.limit + 1),
  );
  // A record that is written under a new number of shards moves, and the index can show it twice for a moment.
  const itemsById = new Map((await Promise.all(pages)).flat().map((item) => [item.id, item]));
  return [...itemsById.values()].filter(({ id }) => isWanted(id, request)).sort((a, b) => (a.id < b.id ? 1 : -1));
}

async function withProviderId({ table, deadline }: Services, providerId: string, request: PageRequest) {
  try {
    const address = await table.findByProviderId(providerId, deadline);
    const isListed = address?.tenant === request.tenant && isWanted(address.id, request);
    return toPage([isListed ? await table.get(address, deadline) : undefined].filter(matching(request)), request);
  } catch (error) {
    // DynamoDB builds a new index after the deploy has ended, and has no error code for reading it too early.
    if (/backfilling global secondary index|not have the specified index/.test(String(error))) return 'notReady';
    throw error;
  }
}

async function pointedAt(services: Services, field: PointerField, request: PageRequest): Promise<Page<Payment>> {
  const { table, deadline } = services;
  const { tenant, reference, customer } = request;
  const count = reference && customer ? MOST_CANDIDATES : request.limit;
  // The payment that holds a reference gets its pointer only when it lets go, so the holder is read first.
  const holderId = reference && (await services.references.holderOf(tenant, reference));
  const partition = pointerPartitionOf(tenant, field, request[field] ?? '');
  const pointers = await newestFirst(services, TABLE_KEYS, partition, firstIdAfter('payment', request), count + 1);
  const ids = [...new Set<string>([holderId ?? '', ...pointers.map(({ sk }) => sk)])]
    .filter((id) => id.startsWith('pay_') && isWanted(id, request))
    .sort()
    .reverse();
  const addresses = ids.slice(0, count).map((id) => ({ tenant, paymentId: id, id }));

  const peeked = new Map<string, MoneyRecord>();
  for (let start = 0; customer && start < addresses.length; start += MOST_KEYS_PER_CALL) {
    const keys = addresses.slice(start, start + MOST_KEYS_PER_CALL).map(recordKeyOf);
    for (const item of await table.database.peek(table.tableName, keys, deadline)) peeked.set(item.id, toPayment(item));
  }
  const candidates = addresses.filter(({ id }) => !peeked.has(id) || matching(request)(peeked.get(id)));
  const { entries, nextAfter = ids[count] && ids[count - 1] } = toPage(candidates, request);
  // An order's payments are read as they are this moment.
  const records = entries.map((address) => (!reference && peeked.get(address.id)) || table.get(address, deadline));
  return { entries: (await Promise.all(records)).filter(matching(request)), nextAfter };
}

const matching =
  (filter: PageRequest) =>
  (record: MoneyRecord | undefined): record is Payment =>
    record?.kind === 'payment' && POINTER_FIELDS.every((field) => !filter[field] || filter[field] === record[field]);

/** Sorts just after every id that the page may hold. Ids start with their time. */
function firstIdAfter(kind: MoneyRecord['kind'], { cursor, created }: PageRequest): string {
  const end = ID_PREFIX[kind] + hexTime(created.toMs);
  return cursor && cursor < end ? cursor : end;
}

const isWanted = (id: string, { cursor, created }: PageRequest): boolean =>
  isInRange(createdAtMsOf(id), created) && (!cursor || id < cursor);

function newestFirst({ table, deadline }: Services, keys: Keys, partition: string, before: string, count: number) {
  const input = queryOf(table.tableName, keys, partition, `${keys.sortKey} < :before`, { ':before': before });
  return table.database.queryAll({ ...input, ScanIndexForward: false, Limit: count }, deadline);
}

const toPage = <Entry extends { id: string }>(entries: Entry[], { limit }: { limit: number }): Page<Entry> => ({
  entries: entries.slice(0, limit),
  nextAfter: entries[limit] && entries[limit - 1]?.id,
});
