import { cancelPaymentEndpoint } from '../../lib/api/routes/cancel-payment.js';
import { capturePaymentEndpoint } from '../../lib/api/routes/capture-payment.js';
import { createPaymentEndpoint } from '../../lib/api/routes/create-payment.js';
import { createRefundEndpoint } from '../../lib/api/routes/create-refund.js';
import { getPaymentEndpoint } from '../../lib/api/routes/get-payment.js';
import { inspectKeyEndpoint } from '../../lib/api/routes/inspect-key.js';
import { listPaymentsEndpoint, listRefundsEndpoint } from '../../lib/api/routes/lists.js';
import { reconcileHandler } from '../../lib/api/routes/reconcile.js';
import { redactPaymentEndpoint } from '../../lib/api/routes/redact.js';
import { stripeWebhookEndpoint } from '../../lib/api/routes/stripe-webhook.js';

/** Each function's handler, from a runtime. For tests that run the handlers in their own process. */
export const HANDLERS = {
  createPayment: createPaymentEndpoint,
  capturePayment: capturePaymentEndpoint,
  cancelPayment: cancelPaymentEndpoint,
  createRefund: createRefundEndpoint,
  redactPayment: redactPaymentEndpoint,
  getPayment: getPaymentEndpoint,
  listPayments: listPaymentsEndpoint,
  listRefunds: listRefundsEndpoint,
  inspectKey: inspectKeyEndpoint,
  stripeWebhook: stripeWebhookEndpoint,
  reconcile: reconcileHandler,
};
