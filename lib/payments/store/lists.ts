import type { Item } from '../../shared/database.js';
import { ALL_TIME, type DateRange, isInRange } from '../../shared/date-range.js';
import type { Deadline } from '../../shared/deadline.js';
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
import type { PaymentsTable } from './payments-table.js';
import { LIST_INDEX } from './tables.js';

const TABLE_KEYS = { partitionKey: 'pk', sortKey: 'sk' };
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

export interface PageRequest {
  readonly limit: number;
  /** The id of the last entry seen. */
  readonly cursor: string | undefined;
  readonly created: DateRange;
}

/** A payment must have every value that is given. */
export type PaymentFilter = Readonly<Partial<Record<PointerField | 'providerId', string>>>;

/** `notReady` means that the list would leave out records that the migration or a new index has not reached. */
export type Listing<Entry> = Page<Entry> | 'notReady';

export async function listPayments(
  services: Services,
  tenant: string,
  filter: PaymentFilter,
  request: PageRequest,
): Promise<Listing<Payment>> {
  const { providerId, reference, customer } = filter;
  if (providerId) return withProviderId(services, tenant, providerId, filter, request);
  if (reference) return pointedAt(services, tenant, 'reference', filter, request);

  const shards = await migratedShards(services);
  if (!customer) {
    const items = await listShards(services, tenant, 'payment', shards ?? MOST_SHARDS_OF_FORMAT_1, request);
    return toPage(items.map(toPayment), request);
  }
  return shards ? pointedAt(services, tenant, 'customer', filter, request) : 'notReady';
}

export async function listRefunds(services: Services, tenant: string, request: PageRequest): Promise<Listing<Refund>> {
  const shards = await migratedShards(services);
  if (!shards) return 'notReady';
  return toPage((await listShards(services, tenant, 'refund', shards, request)).map(toRefund), request);
}

/** Nothing if there is no such payment. */
export async function listRefundsOfPayment(
  { table, deadline }: Services,
  payment: Address,
  request: Omit<PageRequest, 'created'>,
): Promise<Page<Refund> | undefined> {
  const before = firstIdAfter('refund', { ...request, created: ALL_TIME });
  // Read backwards, the payment comes after its oldest refund.
  const items = await newestFirst(table, TABLE_KEYS, recordKeyOf(payment).pk, before, request.limit + 1, deadline);
  if (items.length === 0) return undefined;
  return toPage(items.filter(({ kind }) => kind === 'refund').map(toRefund), request);
}

/** Enough items for a page, and one more if there is another page. */
async function listShards(
  { table, deployment, deadline }: Services,
  tenant: string,
  kind: MoneyRecord['kind'],
  shardsOfFormat1: number,
  request: PageRequest,
): Promise<Item[]> {
  const shards = Math.max(shardsOfFormat1, await deployment.highestShards(deadline));
  const before = firstIdAfter(kind, request);
  const pages = Array.from({ length: shards }, (_, shard) =>
    newestFirst(table, LIST_INDEX, listPartitionOf(tenant, kind, shard), before, request.limit + 1, deadline),
  );
  // A record that is written under a new number of shards moves, and the index can show it twice for a moment.
  const itemsById = new Map((await Promise.all(pages)).flat().map((item) => [item.id, item]));
  return [...itemsById.values()].filter(({ id }) => isWanted(id, request)).sort((a, b) => (a.id < b.id ? 1 : -1));
}

async function withProviderId(
  { table, deadline }: Services,
  tenant: string,
  providerId: string,
  filter: PaymentFilter,
  request: PageRequest,
): Promise<Listing<Payment>> {
  try {
    const address = await table.findByProviderId(providerId, deadline);
    const record = address?.tenant === tenant && isWanted(address.id, request) && (await table.get(address, deadline));
    return toPage([record || undefined].filter(matching(filter)), request);
  } catch (error) {
    // DynamoDB builds a new index after the deploy has ended, and has no error code for reading it too early.
    if (/backfilling global secondary index|not have the specified index/.test(String(error))) return 'notReady';
    throw error;
  }
}

async function pointedAt(
  services: Services,
  tenant: string,
  field: PointerField,
  filter: PaymentFilter,
  request: PageRequest,
): Promise<Page<Payment>> {
  const { table, deadline } = services;
  const { reference, customer } = filter;
  const count = reference && customer ? MOST_CANDIDATES : request.limit;
  // The payment that holds a reference gets its pointer only when it lets go, so the holder is read first.
  const holderId = reference && (await services.references.holderOf(tenant, reference));
  const partition = pointerPartitionOf(tenant, field, filter[field] ?? '');
  const before = firstIdAfter('payment', request);
  const pointers = await newestFirst(table, TABLE_KEYS, partition, before, count + 1, deadline);
  const ids = [...new Set<string>([holderId ?? '', ...pointers.map(({ sk }) => sk)])]
    .filter((id) => id.startsWith('pay_') && isWanted(id, request))
    .sort()
    .reverse();
  const addresses = ids.slice(0, count).map((id) => ({ tenant, paymentId: id, id }));

  const peeked = new Map<string, MoneyRecord>();
  for (let start = 0; customer && start < addresses.length; start += MOST_KEYS_PER_CALL) {
    const records = await table.peek(addresses.slice(start, start + MOST_KEYS_PER_CALL), deadline);
    for (const record of records) peeked.set(record.id, record);
  }
  const candidates = addresses.filter(({ id }) => !peeked.has(id) || matching(filter)(peeked.get(id)));
  const { entries, nextAfter = ids[count] && ids[count - 1] } = toPage(candidates, request);
  // An order's payments are read as they are this moment.
  const records = entries.map((address) => (!reference && peeked.get(address.id)) || table.get(address, deadline));
  return { entries: (await Promise.all(records)).filter(matching(filter)), nextAfter };
}

const matching =
  (filter: PaymentFilter) =>
  (record: MoneyRecord | undefined): record is Payment =>
    record?.kind === 'payment' && POINTER_FIELDS.every((field) => !filter[field] || filter[field] === record[field]);

/** Sorts just after every id that the page may hold. Ids start with their time. */
function firstIdAfter(kind: MoneyRecord['kind'], { cursor, created }: PageRequest): string {
  const end = ID_PREFIX[kind] + hexTime(created.toMs);
  return cursor && cursor < end ? cursor : end;
}

const isWanted = (id: string, { cursor, created }: PageRequest): boolean =>
  isInRange(createdAtMsOf(id), created) && (!cursor || id < cursor);

function newestFirst(
  { database, tableName }: PaymentsTable,
  index: { name?: string; partitionKey: string; sortKey: string },
  partition: string,
  before: string,
  count: number,
  deadline: Deadline,
): Promise<Item[]> {
  const input = {
    TableName: tableName,
    IndexName: index.name,
    KeyConditionExpression: `${index.partitionKey} = :partition AND ${index.sortKey} < :before`,
    ExpressionAttributeValues: { ':partition': partition, ':before': before },
    ScanIndexForward: false,
    ConsistentRead: index.name === undefined,
    Limit: count,
  };
  return database.queryAll(input, deadline);
}

const toPage = <Entry extends { id: string }>(entries: Entry[], { limit }: { limit: number }): Page<Entry> => ({
  entries: entries.slice(0, limit),
  nextAfter: entries[limit] && entries[limit - 1]?.id,
});
