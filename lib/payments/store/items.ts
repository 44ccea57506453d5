import type { Item } from '../../shared/database.js';
import { digest } from '../../shared/digest.js';
import { type Address, createdAtMsOf, type MoneyRecord, type Payment, type Refund } from '../domain/model.js';

// The keys and items of the payments table. All of this is part of the stored format.

/** Records have this format, and earlier releases refuse it. */
export const RECORD_FORMAT = 3;
/** Every other item is as it was, so that functions of the last release can read it during a deploy. */
export const ITEM_FORMAT = 2;
// Sorts before `re_…`, so a query reads the payment's version before the refunds that it guards.
const PAYMENT_SORT_KEY = 'payment';

export const recordKeyOf = ({ tenant, paymentId, id }: Address) => ({
  pk: `${tenant}#${paymentId}`,
  sk: id === paymentId ? PAYMENT_SORT_KEY : id,
});

export function addressOfKey({ pk, sk }: Item): Address {
  const [tenant = '', paymentId = ''] = String(pk).split('#');
  return { tenant, paymentId, id: sk === PAYMENT_SORT_KEY ? paymentId : sk };
}

export const POINTER_FIELDS = ['reference', 'customer'] as const;
export type PointerField = (typeof POINTER_FIELDS)[number];

/** The partition that has an item for each of the tenant's payments with this value, with the id as its sort key. */
export const pointerPartitionOf = (tenant: string, field: PointerField, value: string): string =>
  `${tenant}#${field}#${digest(value)}`;

export const pointerKeyOf = (payment: Address, field: PointerField, value: string) => ({
  pk: pointerPartitionOf(payment.tenant, field, value),
  sk: payment.paymentId,
});

export const listPartitionOf = (tenant: string, kind: MoneyRecord['kind'], shard: number): string =>
  kind === 'payment' ? `${tenant}#${shard}` : `${tenant}#refunds#${shard}`;

// A write unit covers 1 KB, so members that have these values are left out.
const USUAL = { revision: 0, providerId: null, reference: null } as const;
const USUAL_OF_PAYMENT = {
  ...USUAL,
  captureMethod: 'automatic',
  customer: null,
  description: null,
  receiptEmail: null,
  decline: null,
  nextAction: null,
  succeededAtMs: null,
  isRedacted: false,
  unresolvedRefunds: 0,
} as const;

export function toAttributes(record: MoneyRecord): Item {
  const usual: Item = record.kind === 'payment' ? USUAL_OF_PAYMENT : USUAL;
  return {
    ...Object.fromEntries(Object.entries(record).filter(([name, value]) => usual[name] !== value)),
    // As one string, because a name such as `constructor` derails the SDK's marshalling.
    metadata: JSON.stringify(record.metadata),
    ...(record.kind === 'payment'
      ? { disputes: record.disputes.length > 0 ? record.disputes : undefined }
      : { reference: record.paymentReference, paymentReference: undefined, refundReference: record.reference }),
  };
}

export const toRecord = (item: Item): MoneyRecord => (item.kind === 'payment' ? toPayment(item) : toRefund(item));

export const toPayment = (item: Item): Payment => ({
  ...USUAL_OF_PAYMENT,
  disputes: [],
  amountCaptured: 0,
  // Format 1 captured everything at once, and did not record when.
  ...(item.status === 'succeeded' && { amountCaptured: item.amount, succeededAtMs: createdAtMsOf(item.id) }),
  ...membersOf<Omit<Payment, keyof typeof USUAL_OF_PAYMENT | 'disputes' | 'amountCaptured'>>(item),
  metadata: JSON.parse(item.metadata),
});

// A refund's attribute `reference` has always been its payment's.
export const toRefund = ({ reference = null, refundReference = null, metadata = '{}', ...item }: Item): Refund => ({
  ...USUAL,
  amountCaptured: 0,
  ...membersOf<Omit<Refund, keyof typeof USUAL | 'amountCaptured'>>(item),
  reference: refundReference,
  paymentReference: reference,
  metadata: JSON.parse(metadata),
});

/** The item without its keys and the attributes that only indexes and events use. */
export function membersOf<Members>(item: Item): Members {
  const { pk, sk, format, mode, listShard, checkShard, checkAt, ...rest } = item;
  // Guessing at an item of a later release, say after a rollback, could lose what it holds.
  if (!(format >= 1 && format <= RECORD_FORMAT)) {
    throw new Error(`The item ${pk} ${sk} has format ${format}, and this release reads up to format ${RECORD_FORMAT}.`);
  }
  const { event, eventReference, eventRefundReference, eventDispute, ...members } = rest;
  return members as Members;
}
