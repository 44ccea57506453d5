import { CHANGE_ENDPOINTS } from '../../lib/api/routes/change-payment.js';
import { createPaymentEndpoint } from '../../lib/api/routes/create-payment.js';
import { getPaymentEndpoint } from '../../lib/api/routes/get-payment.js';
import { inspectKeyEndpoint } from '../../lib/api/routes/inspect-key.js';
import { LIST_ENDPOINTS } from '../../lib/api/routes/lists.js';
import { reconcileHandler } from '../../lib/api/routes/reconcile.js';
import { redactPaymentEndpoint } from '../../lib/api/routes/redact.js';
import { stripeWebhookEndpoint } from '../../lib/api/routes/stripe-webhook.js';

/** Each function's handler, from a runtime. For tests that run the handlers in their own process. */
export const HANDLERS = {
  createPayment: createPaymentEndpoint,
  ...CHANGE_ENDPOINTS,
  redactPayment: redactPaymentEndpoint,
  getPayment: getPaymentEndpoint,
  ...LIST_ENDPOINTS,
  inspectKey: inspectKeyEndpoint,
  stripeWebhook: stripeWebhookEndpoint,
  reconcile: reconcileHandler,
};
