import Stripe from 'stripe';
import type { Kind, ProviderObject } from '../../domain/provider-objects.js';
import type { Notice } from '../notice.js';
import { fromDispute, fromIntent, fromRefund, idOf } from './stripe-objects.js';

type EventObject = Stripe.PaymentIntent | Stripe.Refund | Stripe.Dispute | Stripe.Charge;

/** A snapshot event has `data.object`. A thin event only names its `related_object`. */
interface AnyEvent {
  readonly id?: string;
  readonly type?: string;
  readonly livemode?: boolean;
  readonly created?: number;
  readonly data?: { readonly object?: EventObject };
  readonly related_object?: { readonly id: string } | null;
  readonly reason?: { readonly request?: { readonly idempotency_key?: string | null } } | null;
}

const KIND_OF_TYPE: readonly (readonly [RegExp, Kind])[] = [
  [/^payment_intent\./, 'payment'],
  [/^(charge\.)?refund\./, 'refund'],
  [/^charge\.dispute\./, 'dispute'],
];

/** The event, if `signature` is Stripe's for these very bytes, by one of the secrets, and is under five minutes old. */
export function readEvent(body: Buffer, signature: string, secrets: readonly string[]) {
  if (!secrets.some((secret) => isSigned(body, signature, secret))) return undefined;
  const event: AnyEvent = JSON.parse(body.toString());
  return { id: event.id, type: event.type, livemode: event.livemode, notice: noticeOf(event) };
}

// Not `constructEvent`, which throws on a thin event as it does on a bad signature.
function isSigned(body: Buffer, signature: string, secret: string): boolean {
  const { webhooks } = Stripe;
  try {
    return webhooks.signature?.verifyHeader(body, signature, secret, webhooks.DEFAULT_TOLERANCE) ?? false;
  } catch {
    return false;
  }
}

function noticeOf({ type = '', created, data, related_object: related, reason }: AnyEvent): Notice | undefined {
  const name = type.replace(/^v1\./, '');
  const object = data?.object;
  if (name === 'charge.refunded' && object && 'payment_intent' in object) {
    const paymentProviderId = idOf(object.payment_intent);
    return paymentProviderId ? { kind: 'refunded', paymentProviderId } : undefined;
  }
  const objectKind = KIND_OF_TYPE.find(([pattern]) => pattern.test(name))?.[1];
  const providerId = object?.id ?? related?.id;
  if (!objectKind || !providerId) return undefined;
  const snapshot = object?.status ? snapshotOf(object) : undefined;
  const isSuccess = name === 'payment_intent.succeeded';
  const requestKey = reason?.request?.idempotency_key ?? undefined;
  if (!snapshot) return { kind: 'thin', objectKind, providerId, isSuccess, requestKey };
  // A snapshot has no ledger entry expanded, so only the event tells when the money moved.
  const atMs = created && created * 1000;
  const times = isSuccess ? { movedAtMs: atMs } : snapshot.kind === 'refund' && { reversedAtMs: atMs };
  return { kind: 'snapshot', object: { ...snapshot, ...times } };
}

function snapshotOf(object: EventObject): ProviderObject | undefined {
  switch (object.object) {
    case 'payment_intent':
      return fromIntent(object);
    case 'refund':
      return fromRefund(object);
    case 'dispute':
      return fromDispute(object);
    case 'charge':
      return undefined;
  }
}
