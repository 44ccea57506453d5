import type { Mode, PaymentStatus, RefundStatus } from './model.js';

export const EVENT_SOURCE = 'idempotent-payments';
export const EVENT_DETAIL_TYPE = 'State change';

/** `payment.updated`: the status is as it was, and something else, such as `amountRefunded`, is not. */
export type EventType =
  `payment.${Resolved<PaymentStatus> | 'updated'}` | `refund.${Resolved<RefundStatus>}` | `dispute.${string}`;

/** A record has no event while it is `unresolved`. */
export type Resolved<Status> = Exclude<Status, 'unresolved'>;

/** An event's `detail`. Every value is a string, as in the stream record that it is cut from. */
export interface PaymentEvent {
  /** The same on every delivery of this change. Deduplicate on it. */
  readonly eventId: string;
  readonly type: EventType;
  readonly mode: Mode;
  /** The tenant's hash. */
  readonly tenant: string;
  /** The refund's id in a refund's event, and otherwise the payment's. */
  readonly id: string;
  readonly paymentId: string;
  /** Empty if the payment has none. */
  readonly reference: string;
  /** Empty except in the event of a refund that has one. */
  readonly refundReference: string;
  /** Empty except in a dispute's event. */
  readonly disputeId: string;
  /** Rises with each change of `id`. Events can arrive in any order. */
  readonly version: `${number}`;
  readonly status: Resolved<PaymentStatus | RefundStatus>;
  readonly amount: `${number}`;
  readonly currency: string;
  readonly amountCaptured: `${number}`;
  readonly amountRefunded: `${number}`;
}

/** Gives what stands for an item's attribute, which has this DynamoDB type. */
export type AttributeReader = (name: string, type: 'S' | 'N') => string;

/** An event's `detail` as JSON. Attributes are inserted as they are, because that is what a pipe does. */
export function eventDetailJson(attribute: AttributeReader): string {
  const detail: Record<keyof PaymentEvent, string> = {
    eventId: `${attribute('id', 'S')}_v${attribute('version', 'N')}`,
    type: attribute('event', 'S'),
    mode: attribute('mode', 'S'),
    tenant: attribute('tenant', 'S'),
    id: attribute('id', 'S'),
    paymentId: attribute('paymentId', 'S'),
    reference: attribute('eventReference', 'S'),
    refundReference: attribute('eventRefundReference', 'S'),
    disputeId: attribute('eventDispute', 'S'),
    version: attribute('version', 'N'),
    status: attribute('status', 'S'),
    amount: attribute('amount', 'N'),
    currency: attribute('currency', 'S'),
    amountCaptured: attribute('amountCaptured', 'N'),
    amountRefunded: attribute('amountRefunded', 'N'),
  };
  const members = Object.entries(detail).map(([name, value]) => `"${name}":"${value}"`);
  return `{${members.join(',')}}`;
}

/** The event of an item, given in plain values, that has an `event`. */
export const eventOfItem = (item: Readonly<Record<string, unknown>>): PaymentEvent =>
  JSON.parse(eventDetailJson((name) => String(item[name] ?? '')));

/** Makes a caller's text safe between the quotes of the pipe's template, where `<` starts a placeholder. */
export const escapedForEvent = (text: string): string =>
  JSON.stringify(text).slice(1, -1).replaceAll('<', '\\u003c').replaceAll('>', '\\u003e');
