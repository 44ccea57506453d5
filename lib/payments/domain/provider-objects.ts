import type { MovedTimes } from '../movements/movement.js';
import type { Resolved } from './events.js';
import type { Decline, Dispute, PaymentFacts, PaymentStatus, RefundFacts, RefundStatus } from './model.js';

interface ObjectBase extends MovedTimes {
  readonly providerId: string;
  readonly createdAtMs: number;
}

interface PartOfPayment {
  readonly paymentProviderId: string | null;
}

export interface ProviderPayment extends ObjectBase, PaymentFacts {
  readonly kind: 'payment';
  readonly status: Resolved<PaymentStatus>;
  /** No charge was tried, or an edit has cleared the trace of the last try. */
  readonly isUnconfirmed?: boolean;
}

export interface ProviderRefund extends ObjectBase, PartOfPayment, RefundFacts {
  readonly kind: 'refund';
  readonly status: Resolved<RefundStatus>;
  /** It has no entry in the provider's ledger. */
  readonly movedNoMoney?: boolean;
}

export interface ProviderDispute extends ObjectBase, PartOfPayment, Omit<Dispute, 'id'> {
  readonly kind: 'dispute';
}

export interface ProviderObjects {
  readonly payment: ProviderPayment;
  readonly refund: ProviderRefund;
  readonly dispute: ProviderDispute;
}

export type Kind = keyof ProviderObjects;
export type ProviderObject = ProviderObjects[Kind];

/** A "no" from the provider or from our own validation. */
export interface Rejection {
  readonly code: 'invalid_request' | 'payment_declined' | 'refund_exceeds_payment';
  readonly detail: string;
  readonly declineCode?: string;
  readonly providerCode?: string;
  readonly providerRequestId?: string;
}

export const invalid = (detail: string): Rejection => ({ code: 'invalid_request', detail });

/** A payment keeps its rejection as its `decline`, so that any later attempt can give the same response. */
export const declineOfRejection = ({ code, declineCode, detail }: Rejection): Decline => ({
  code: declineCode ?? code,
  message: detail,
});

export const rejectionOfDecline = ({ code, message }: Decline): Rejection =>
  code === 'invalid_request' ? invalid(message) : { code: 'payment_declined', detail: message, declineCode: code };
