import type { Database, Item, Write } from '../../shared/database.js';
import type { Deadline } from '../../shared/deadline.js';
import { hexTime } from '../../shared/ids.js';
import type { Change } from '../domain/changes.js';
import { escapedForEvent } from '../domain/events.js';
import { type Address, isUnsettled, type Mode, type MoneyRecord, type Payment } from '../domain/model.js';
import { movementsOf } from '../movements/journal.js';
import {
  addressOfKey,
  ITEM_FORMAT,
  listPartitionOf,
  pointerKeyOf,
  RECORD_FORMAT,
  recordKeyOf,
  toAttributes,
  toPayment,
  toRecord,
  toRefund,
} from './items.js';
import { CHECK_INDEX, LIST_INDEX, PROVIDER_INDEX, queryOf, TABLE_KEYS } from './tables.js';

const DUE_ITEMS_PER_PAGE = 100;

export interface Condition {
  readonly ConditionExpression?: string;
  readonly ExpressionAttributeValues?: Item;
}

/** Holds while the item is the version that was read, or is still absent if none was. */
export const ifVersionIs = (version: number | undefined): Condition =>
  version
    ? { ConditionExpression: 'version = :version', ExpressionAttributeValues: { ':version': version } }
    : { ConditionExpression: 'attribute_not_exists(pk)' };

function ifUnchanged(previous: MoneyRecord | undefined): Condition {
  if (!previous) return ifVersionIs(undefined);
  const { revision, version } = previous;
  if (revision) {
    return { ConditionExpression: 'revision = :revision', ExpressionAttributeValues: { ':revision': revision } };
  }
  return { ...ifVersionIs(version), ConditionExpression: 'version = :version AND attribute_not_exists(revision)' };
}

/** The queue of the check index in which a shard's unsettled records wait. */
export const unsettledQueueOf = (shard: number): string => `unresolved#${shard}`;

/** Payments and refunds. A payment and its refunds share a partition that only their tenant can name. */
export class PaymentsTable {
  constructor(
    readonly database: Database,
    readonly tableName: string,
    readonly mode: Mode,
    /** Over how many index partitions new records are spread. */
    readonly shards: number,
  ) {}

  async get(address: Address, deadline: Deadline): Promise<MoneyRecord | undefined> {
    const item = await this.getItem(recordKeyOf(address), deadline);
    return item && toRecord(item);
  }

  async getPayment({ tenant, paymentId }: Omit<Address, 'id'>, deadline: Deadline): Promise<Payment | undefined> {
    const item = await this.getItem(recordKeyOf({ tenant, paymentId, id: paymentId }), deadline);
    return item && toPayment(item);
  }

  async getWithRefunds(address: Address, deadline: Deadline) {
    const items = await this.getPartition(recordKeyOf(address).pk, '', deadline);
    return {
      payment: items
        .filter(({ kind }) => kind === 'payment')
        .map(toPayment)
        .at(0),
      refunds: items.filter(({ kind }) => kind === 'refund').map(toRefund),
    };
  }

  /** Where the record of a provider's object is, in any tenant. The index can trail a write by a moment. */
  async findByProviderId(providerId: string, deadline: Deadline): Promise<Address | undefined> {
    const input = queryOf(this.tableName, PROVIDER_INDEX, providerId);
    // Format 1 put the provider's id on the reconciler's parked items too.
    const key = (await this.database.queryAll(input, deadline)).find(({ pk }) => !pk.startsWith('reconciler#'));
    return key && addressOfKey(key);
  }

  /** The writes that make a change. The first is the record's, and its `event` goes out through the table's stream. */
  writesOf(change: Change): Write[] {
    const { record, previous, event, disputeId = '' } = change;
    const shard = this.shardOf(record.id);
    const [orderReference, refundReference] =
      record.kind === 'refund' ? [record.paymentReference, record.reference] : [record.reference];
    const moved = movementsOf(this, change);
    const item = {
      ...toAttributes(record),
      ...recordKeyOf(record),
      ...this.checkAttributes(isUnsettled(record) ? unsettledQueueOf(shard) : shard, record.checkAtMs),
      [LIST_INDEX.partitionKey]: listPartitionOf(record.tenant, record.kind, shard),
      format: RECORD_FORMAT,
      mode: this.mode,
      ...(event && {
        event,
        eventReference: escapedForEvent(orderReference ?? ''),
        eventRefundReference: escapedForEvent(refundReference ?? ''),
        eventDispute: disputeId,
        updatedAtMs: Date.now(),
      }),
      ...moved.attributes,
    };
    return [this.put(item, ifUnchanged(previous)), ...this.customerPointerOf(change), ...moved.writes];
  }

  private customerPointerOf({ record, previous }: Change): Write[] {
    if (record.kind !== 'payment' || !record.customer) return [];
    const hasPointer = previous?.kind === 'payment' && previous.customer === record.customer;
    return hasPointer ? [] : [this.put(pointerKeyOf(record, 'customer', record.customer))];
  }

  /** What puts an item in a queue of the check index. */
  checkAttributes(queue: number | string, checkAtMs: number | undefined): Item {
    if (checkAtMs === undefined) return {};
    return { [CHECK_INDEX.partitionKey]: `${this.mode}#${queue}`, [CHECK_INDEX.sortKey]: hexTime(checkAtMs) };
  }

  /** Pages of what was due in a queue by `nowMs`, longest overdue first. */
  due(queue: number | string, nowMs: number, deadline: Deadline): AsyncGenerator<Item[]> {
    const [partition, values] = [`${this.mode}#${queue}`, { ':now': hexTime(nowMs) }];
    const input = queryOf(this.tableName, CHECK_INDEX, partition, `${CHECK_INDEX.sortKey} < :now`, values);
    return this.database.pages({ ...input, Limit: DUE_ITEMS_PER_PAGE }, deadline);
  }

  shardOf(id: string): number {
    return (Number.parseInt(id.slice(-4), 16) || 0) % this.shards;
  }

  getItem(key: Item, deadline: Deadline): Promise<Item | undefined> {
    return this.database.get(this.tableName, key, deadline);
  }

  /** The partition's items whose sort keys start with `prefix`, as they are now. */
  getPartition(pk: string, prefix: string, deadline: Deadline): Promise<Item[]> {
    const input = prefix
      ? queryOf(this.tableName, TABLE_KEYS, pk, 'begins_with(sk, :prefix)', { ':prefix': prefix })
      : queryOf(this.tableName, TABLE_KEYS, pk);
    return this.database.queryAll(input, deadline);
  }

  /** A put of any of this table's items. */
  put(item: Item, condition?: Condition): Write {
    return { Put: { TableName: this.tableName, Item: { format: ITEM_FORMAT, ...item }, ...condition } };
  }
}
