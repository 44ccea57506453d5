import { withLabels, withoutLabels } from './labels.js';
import type { Address } from './model.js';
import type { PaymentRequest } from './requests.js';

/** A payment's request, as the provider takes it. Its metadata has our labels. */
export type PaymentOrder = ReturnType<typeof toPaymentOrder>;

export const toPaymentOrder = (request: PaymentRequest, deploymentId: string, address: Address) => ({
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
