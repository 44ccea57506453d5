import { withLabels, withoutLabels } from './labels.js';
import type { Address, CaptureMethod, Metadata } from './model.js';
import type { PaymentRequest } from './requests.js';

/** What only the confirm carries. Without it, an intent cannot charge. */
export interface Confirmation {
  readonly paymentMethod?: string;
  readonly confirmationToken?: string;
  readonly offSession?: boolean;
  readonly returnUrl?: string;
}

/** A payment's request, as the provider takes it. */
export interface PaymentOrder extends Confirmation {
  readonly amount: number;
  readonly currency: string;
  readonly captureMethod: CaptureMethod;
  readonly reference: string | null;
  readonly customer?: string;
  readonly setupFutureUsage?: 'on_session' | 'off_session';
  readonly receiptEmail?: string;
  readonly statementDescriptorSuffix?: string;
  readonly description?: string;
  /** With our labels. */
  readonly metadata: Metadata;
}

export const toPaymentOrder = (request: PaymentRequest, deploymentId: string, address: Address): PaymentOrder => ({
  amount: request.amount,
  currency: request.currency.toLowerCase(),
  captureMethod: request.captureMethod ?? 'automatic',
  reference: request.reference ?? null,
  paymentMethod: request.paymentMethod ?? undefined,
  confirmationToken: request.confirmationToken ?? undefined,
  customer: request.customer ?? undefined,
  offSession: request.offSession ?? undefined,
  setupFutureUsage: request.setupFutureUsage ?? undefined,
  returnUrl: request.returnUrl ?? undefined,
  receiptEmail: request.receiptEmail ?? undefined,
  statementDescriptorSuffix: request.statementDescriptorSuffix || undefined,
  description: request.description || undefined,
  metadata: withLabels(request.metadata, deploymentId, address, request.reference),
});

export const draftOf = (order: PaymentOrder) => ({
  amount: order.amount,
  currency: order.currency,
  captureMethod: order.captureMethod,
  reference: order.reference,
  paymentMethod: order.paymentMethod ?? null,
  customer: order.customer ?? null,
  description: order.description ?? null,
  receiptEmail: order.receiptEmail ?? null,
  metadata: withoutLabels(order.metadata),
});
