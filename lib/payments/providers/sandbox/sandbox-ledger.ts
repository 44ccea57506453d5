import type { Database, Item } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { hexTime } from '../../../shared/ids.js';
import type { Kind, ProviderObjects, ProviderPayment } from '../../domain/provider-objects.js';
import { CREATED_INDEX, queryOf, TABLE_KEYS } from '../../store/tables.js';
import type { ListQuery, ProviderPage } from '../provider.js';
import { reached, SANDBOX_SETTLES_AFTER_MS } from './sandbox-methods.js';

const FORMAT = 1;
const PAGE_SIZE = 100;

export type SandboxPayment = ProviderPayment & { readonly returnUrl?: string };

interface SandboxObjects extends ProviderObjects {
  readonly payment: SandboxPayment;
}

export type Entry = SandboxObjects[Kind];

export const isOfKind =
  <Wanted extends Kind>(kind: Wanted) =>
  (entry: Entry): entry is SandboxObjects[Wanted] =>
    entry.kind === kind;

/** The sandbox's own table. A payment's partition holds it at position 0, and its refunds and disputes after it. */
export class SandboxLedger {
  constructor(
    private readonly database: Database,
    private readonly tableName: string,
  ) {}

  async entriesOf(paymentProviderId: string, deadline: Deadline): Promise<Entry[]> {
    return (await this.itemsOf(paymentProviderId, deadline)).map(toEntry);
  }

  async list<Listed extends Kind>(query: ListQuery<Listed>, deadline: Deadline): Promise<ProviderPage<Listed>> {
    const { kind, fromMs = 0, toMs = 2 ** 47, paymentProviderId, after } = query;
    if (paymentProviderId) {
      const entries = await this.entriesOf(paymentProviderId, deadline);
      return { objects: entries.filter(isOfKind(kind)).reverse(), next: undefined };
    }
    const values = { ':from': hexTime(fromMs), ':to': hexTime(toMs) };
    const input = queryOf(this.tableName, CREATED_INDEX, kind, 'created BETWEEN :from AND :to', values);
    const paging = { ScanIndexForward: false, Limit: PAGE_SIZE, ExclusiveStartKey: after && JSON.parse(after) };
    const { items, lastKey } = await this.database.query({ ...input, ...paging }, deadline);
    return { objects: items.map(toEntry).filter(isOfKind(kind)), next: lastKey && JSON.stringify(lastKey) };
  }

  /** Returns the entry that already has the position, if one does. `laterStatus` takes effect after a few seconds. */
  async append(pk: string, position: number, entry: Entry, deadline: Deadline, laterStatus?: string) {
    const item = {
      pk,
      sk: String(position).padStart(8, '0'),
      format: FORMAT,
      kind: entry.kind,
      created: hexTime(entry.createdAtMs),
      object: JSON.stringify(entry),
      laterStatus,
    };
    const put = { TableName: this.tableName, Item: item, ConditionExpression: 'attribute_not_exists(pk)' };
    const failed = await this.database.write([{ Put: put }], deadline);
    return failed?.item && toEntry(failed.item);
  }

  /** Replaces an object with what `change` makes of it. Gives nothing if it is absent or `change` gives nothing. */
  async update<Changed extends Kind>(
    kind: Changed,
    providerId: string,
    change: (object: SandboxObjects[Changed]) => SandboxObjects[Changed] | undefined,
    deadline: Deadline,
    laterStatus?: string,
  ): Promise<SandboxObjects[Changed] | undefined> {
    for (;;) {
      const items = await this.itemsOf(paymentProviderIdOf(providerId), deadline);
      const item = items.find((candidate) => JSON.parse(candidate.object).providerId === providerId);
      const [object] = item ? [toEntry(item)].filter(isOfKind(kind)) : [];
      const changed = object && change(object);
      if (!item || !changed) return undefined;
      const put = {
        TableName: this.tableName,
        Item: { ...item, object: JSON.stringify(changed), laterStatus },
        ConditionExpression: '#object = :object',
        ExpressionAttributeNames: { '#object': 'object' },
        ExpressionAttributeValues: { ':object': item.object },
      };
      if (!(await this.database.write([{ Put: put }], deadline, true))) return [toEntry(put.Item)].find(isOfKind(kind));
    }
  }

  private itemsOf(pk: string, deadline: Deadline): Promise<Item[]> {
    return this.database.queryAll(queryOf(this.tableName, TABLE_KEYS, pk), deadline);
  }
}

/** A refund's or a dispute's id starts with its payment's. */
export const paymentProviderIdOf = (providerId: string): string => providerId.split('.', 1)[0] ?? '';

function toEntry({ object: json, laterStatus }: Item): Entry {
  const stored = JSON.parse(json);
  const hasSettled = laterStatus && Date.now() - stored.createdAtMs >= SANDBOX_SETTLES_AFTER_MS;
  const entry = hasSettled ? { ...stored, status: reached(laterStatus, stored) } : stored;
  if (entry.kind === 'refund' && entry.status === 'failed') {
    return { ...entry, failureReason: 'expired_or_canceled_card' };
  }
  if (entry.kind !== 'payment') return entry;
  const amountCaptured = entry.status === 'succeeded' ? entry.amountCaptured || entry.amount : 0;
  return { captureMethod: 'automatic', receiptEmail: null, ...entry, amountCaptured };
}
