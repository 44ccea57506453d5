import type Stripe from 'stripe';
import type { Decline, NextAction } from '../../domain/model.js';
import type { PaymentOrder } from '../../domain/order.js';
import type { ProviderDispute, ProviderPayment, ProviderRefund } from '../../domain/provider-objects.js';
import { movedTimesOf } from '../../movements/stripe-movements.js';

// Any other status, a future one included, is `processing`, which claims neither success nor failure.
const PAYMENT_STATUS: Record<string, ProviderPayment['status']> = {
  succeeded: 'succeeded',
  requires_capture: 'authorized',
  requires_action: 'requires_action',
  requires_payment_method: 'failed',
  canceled: 'canceled',
};

const REFUND_STATUSES = ['succeeded', 'requires_action', 'failed', 'canceled'] as const;

export interface PaymentFailure {
  readonly type?: string;
  readonly code?: string;
  readonly decline_code?: string;
  readonly message?: string;
  readonly payment_method?: { readonly id: string };
}

/** Without these, an intent cannot charge. */
export const toConfirmParams = (order: Partial<PaymentOrder>) => ({
  payment_method: order.paymentMethod,
  confirmation_token: order.confirmationToken,
  off_session: order.offSession || undefined,
  return_url: order.returnUrl,
});

/** With `confirmation`, this is the very body that earlier releases sent, so its resend is still a replay. */
export function toCreateParams(order: PaymentOrder, confirmation?: PaymentOrder): Stripe.PaymentIntentCreateParams {
  const confirm = toConfirmParams(confirmation ?? {});
  return {
    amount: order.amount,
    currency: order.currency,
    payment_method: confirm.payment_method,
    customer: order.customer,
    description: order.description,
    metadata: order.metadata,
    confirm: confirmation && true,
    automatic_payment_methods: { enabled: true, allow_redirects: order.returnUrl ? undefined : 'never' },
    capture_method: order.captureMethod === 'manual' ? 'manual' : undefined,
    confirmation_token: confirm.confirmation_token,
    off_session: confirm.off_session,
    setup_future_usage: order.setupFutureUsage,
    return_url: confirm.return_url,
    receipt_email: order.receiptEmail,
    statement_descriptor_suffix: order.statementDescriptorSuffix,
  };
}

export function fromIntent(intent: Stripe.PaymentIntent): ProviderPayment {
  const status = PAYMENT_STATUS[intent.status] ?? 'processing';
  const failure = intent.last_payment_error ?? undefined;
  return {
    kind: 'payment',
    providerId: intent.id,
    createdAtMs: intent.created * 1000,
    ...movedTimesOf(intent),
    status,
    isUnconfirmed: status === 'failed' ? !failure : intent.status === 'requires_confirmation',
    amount: intent.amount,
    amountCaptured: status === 'succeeded' ? (intent.amount_received ?? intent.amount) : 0,
    currency: intent.currency,
    captureMethod: intent.capture_method === 'manual' ? 'manual' : 'automatic',
    livemode: intent.livemode,
    // A failed intent lets go of its payment method.
    paymentMethod: idOf(intent.payment_method) ?? idOf(failure?.payment_method),
    customer: idOf(intent.customer),
    description: intent.description ?? null,
    receiptEmail: intent.receipt_email ?? null,
    metadata: intent.metadata ?? {},
    decline: status === 'failed' ? declineOf(failure) : null,
    nextAction: status === 'requires_action' ? nextActionOf(intent) : null,
  };
}

function nextActionOf({ client_secret: clientSecret, next_action: action }: Stripe.PaymentIntent): NextAction | null {
  if (!clientSecret) return null;
  return { type: action?.type ?? 'unknown', clientSecret, redirectUrl: action?.redirect_to_url?.url ?? undefined };
}

export const declineOf = (failure: PaymentFailure | undefined): Decline => ({
  code:
    failure?.decline_code ??
    failure?.code ??
    (failure?.type === 'invalid_request_error' ? 'invalid_request' : 'payment_failed'),
  message: failure?.message ?? 'The payment failed.',
});

export const fromRefund = (refund: Stripe.Refund): ProviderRefund => ({
  kind: 'refund',
  ...partOfPayment(refund),
  status: REFUND_STATUSES.find((status) => status === refund.status) ?? 'pending',
  amount: refund.amount,
  reason: refund.reason ?? null,
  failureReason: refund.failure_reason ?? null,
  metadata: refund.metadata ?? {},
  movedNoMoney: refund.balance_transaction === null,
});

export const fromDispute = (dispute: Stripe.Dispute): ProviderDispute => ({
  kind: 'dispute',
  ...partOfPayment(dispute),
  status: dispute.status,
  amount: dispute.amount,
  reason: dispute.reason,
});

const partOfPayment = (object: Stripe.Refund | Stripe.Dispute) => ({
  providerId: object.id,
  createdAtMs: object.created * 1000,
  ...movedTimesOf(object),
  paymentProviderId: idOf(object.payment_intent),
});

export const idOf = (reference: string | { id: string } | null | undefined): string | null =>
  typeof reference === 'string' ? reference : (reference?.id ?? null);
