import { type BookedMovement, createdAtMsOf, type Payment, type Refund } from '../../payments/index.js';
import type { MovementJson, PaymentJson, RefundJson } from '../contract/json-types.js';

const createdAt = (id: string): string => new Date(createdAtMsOf(id)).toISOString();

/** A payment without its client secret, for lists and other places where nobody is finishing 3-D Secure. */
export const listedPayment = (payment: Payment): PaymentJson => ({
  id: payment.id,
  status: payment.status,
  reference: payment.reference,
  amount: payment.amount,
  currency: payment.currency,
  amountCaptured: payment.amountCaptured,
  amountRefunded: payment.amountRefunded,
  captureMethod: payment.captureMethod,
  livemode: payment.livemode,
  createdAt: createdAt(payment.id),
  succeededAt: payment.succeededAtMs === null ? null : new Date(payment.succeededAtMs).toISOString(),
  paymentMethod: payment.paymentMethod,
  customer: payment.customer,
  description: payment.description,
  receiptEmail: payment.receiptEmail,
  metadata: payment.metadata,
  providerId: payment.providerId,
  decline: payment.decline && { code: payment.decline.code, message: payment.decline.message },
  disputes: payment.disputes.map(({ id, status, amount, reason }) => ({ id, status, amount, reason })),
});

export function paymentView(payment: Payment): PaymentJson {
  if (!payment.nextAction) return listedPayment(payment);
  const { type, clientSecret, redirectUrl } = payment.nextAction;
  return { ...listedPayment(payment), nextAction: { type, clientSecret, redirectUrl } };
}

export const refundView = (refund: Refund): RefundJson => ({
  id: refund.id,
  paymentId: refund.paymentId,
  status: refund.status,
  reference: refund.reference,
  amount: refund.amount,
  currency: refund.currency,
  createdAt: createdAt(refund.id),
  reason: refund.reason,
  failureReason: refund.failureReason,
  metadata: refund.metadata,
  providerId: refund.providerId,
});

export function movementView({ tenant, atMs, movedAtMs, recordedAtMs, ...movement }: BookedMovement): MovementJson {
  return { ...movement, at: new Date(atMs).toISOString(), movedAt: new Date(movedAtMs).toISOString() };
}
