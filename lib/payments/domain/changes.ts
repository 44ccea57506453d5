import type { MovedTimes } from '../movements/movement.js';
import { checkTimeOf } from './checks.js';
import type { EventType, Resolved } from './events.js';
import { labelledCapture, labelledReference, withoutLabels } from './labels.js';
import {
  type Address,
  isClosed,
  isFinal,
  type MoneyRecord,
  NO_PERSONAL_DATA,
  type Payment,
  type PaymentStatus,
  type Refund,
} from './model.js';
import type { ProviderDispute, ProviderPayment, ProviderRefund } from './provider-objects.js';

/** A record's next state. It may replace `previous` and nothing else. */
export interface Change<Entry extends MoneyRecord = MoneyRecord> {
  readonly record: Entry;
  readonly previous: Entry | undefined;
  /** Absent where consumers have nothing to learn. */
  readonly event?: EventType;
  readonly disputeId?: string;
  /** When the provider says that money moved. */
  readonly seen?: MovedTimes;
}

/** Every change is made here. One of a record from `newPayment` or `newRefund` adds it to the table. */
export function changeOf<Entry extends MoneyRecord>(from: Entry, fields: Partial<Entry>, event?: EventType) {
  const record = { ...from, ...fields, version: from.version + (event ? 1 : 0), revision: from.revision + 1 };
  const previous = from.version + from.revision > 0 ? from : undefined;
  return { record: { ...record, checkAtMs: checkTimeOf(record, Date.now()) }, previous, event };
}

const UNRESOLVED = { version: 0, revision: 0, status: 'unresolved', providerId: null, metadata: {} } as const;

export type PaymentDraft = Pick<Payment, 'amount' | 'currency' | 'captureMethod' | 'reference'> & Partial<Payment>;

export const newPayment = ({ tenant, id }: Address, draft: PaymentDraft, livemode: boolean): Payment => ({
  kind: 'payment',
  tenant,
  paymentId: id,
  id,
  livemode,
  ...NO_PERSONAL_DATA,
  ...UNRESOLVED,
  amountCaptured: 0,
  amountRefunded: 0,
  unresolvedRefunds: 0,
  paymentMethod: null,
  decline: null,
  nextAction: null,
  confirmable: false,
  succeededAtMs: null,
  disputes: [],
  isRedacted: false,
  ...draft,
});

export const newRefund = (payment: Payment, id: string, draft: Pick<Refund, 'amount'> & Partial<Refund>): Refund => ({
  kind: 'refund',
  tenant: payment.tenant,
  paymentId: payment.id,
  id,
  ...UNRESOLVED,
  reference: null,
  reason: null,
  failureReason: null,
  currency: payment.currency,
  paymentReference: payment.reference,
  amountCaptured: payment.amountCaptured,
  amountRefunded: payment.amountRefunded,
  ...draft,
  ...(payment.isRedacted && { metadata: {} }),
});

/** Whether the provider's object tells us nothing that the record does not. */
export function isUpToDate(record: MoneyRecord, seen: ProviderPayment | ProviderRefund): boolean {
  if (record.kind === 'refund' || seen.kind === 'refund') {
    return record.providerId !== null && (isFinal(record) || record.status === seen.status);
  }
  // The first release knew no references, and its webhook may have recorded what a later one sent.
  if (!record.reference && labelledReference(seen)) return false;
  if (record.status === 'succeeded') return true;
  // Only a provider that breaks its word has news of it.
  if (isClosed(record)) return seen.status !== 'succeeded';
  // An edit at Stripe clears a failure's reason, and the intent then looks as if it had never been confirmed.
  const hasFailedSince = seen.status === 'failed' && record.status !== 'failed';
  return stateOf(record) === stateOf(seen) || (Boolean(seen.isUnconfirmed) && !hasFailedSince);
}

const stateOf = ({ status, amount, decline, nextAction }: Payment | ProviderPayment): string =>
  `${status} ${amount} ${decline?.code} ${nextAction?.type}`;

/** A change that leaves the payment resolved. It has an event if consumers would see a difference. */
export function statusChange(from: Payment, status: Resolved<PaymentStatus>, fields: Partial<Payment>) {
  const isSame = from.status === status;
  const resolved = { abandonedAtMs: undefined, spentKeys: undefined, ...fields, status };
  if (!isSame) return changeOf(from, { ...resolved, statusVersion: from.version + 1 }, `payment.${status}`);
  const next = { ...from, ...resolved };
  const hasNews = stateOf(next) !== stateOf(from) || next.reference !== from.reference;
  return changeOf(from, resolved, hasNews ? 'payment.updated' : undefined);
}

export function paymentChange(from: Payment, seen: ProviderPayment): Change<Payment> {
  const { providerId, amount, amountCaptured, currency, captureMethod, customer, description, receiptEmail } = seen;
  const facts = { providerId, amount, amountCaptured, currency, captureMethod, customer, description, receiptEmail };
  const ending = seen.status === 'canceled' ? from.ending : undefined;
  const isNewlyPaid = seen.status === 'succeeded' && from.status !== 'succeeded';
  return statusChange(from, ending ?? seen.status, {
    ...facts,
    ending,
    metadata: withoutLabels(seen.metadata),
    ...(from.isRedacted && NO_PERSONAL_DATA),
    paymentMethod: seen.paymentMethod ?? from.paymentMethod,
    // Canceling clears the decline at the provider.
    decline: ending === 'failed' ? from.decline : seen.decline,
    nextAction: seen.nextAction,
    reference: from.reference ?? labelledReference(seen),
    confirmable: from.confirmable || seen.status === 'requires_action',
    captureId: labelledCapture(seen),
    oldSend: undefined,
    ...(isNewlyPaid && { succeededAtMs: seen.movedAtMs ?? Date.now(), successSeenAtMs: Date.now() }),
  });
}

export function refundChange(from: Refund, seen: ProviderRefund): Change<Refund> {
  const { providerId, status, amount, reason, failureReason } = seen;
  const fields = { providerId, status, amount, reason, failureReason, send: undefined };
  return { ...changeOf<Refund>(from, fields, `refund.${status}`), seen };
}

export const hasDispute = ({ disputes }: Payment, seen: ProviderDispute): boolean =>
  disputes.some(({ id, status, amount }) => id === seen.providerId && status === seen.status && amount === seen.amount);

export function disputeChange(from: Payment, seen: ProviderDispute): Change<Payment> {
  const dispute = { id: seen.providerId, status: seen.status, amount: seen.amount, reason: seen.reason };
  const index = from.disputes.findIndex(({ id }) => id === dispute.id);
  const disputes = index < 0 ? [...from.disputes, dispute] : from.disputes.with(index, dispute);
  return { ...changeOf(from, { disputes }, `dispute.${dispute.status}`), disputeId: dispute.id, seen };
}
