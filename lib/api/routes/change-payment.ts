import { byRoute } from './by-route.js';
import { cancelPaymentEndpoint } from './cancel-payment.js';
import { capturePaymentEndpoint } from './capture-payment.js';
import { createRefundEndpoint } from './create-refund.js';

export const changePaymentEndpoint = byRoute({
  capturePayment: capturePaymentEndpoint,
  cancelPayment: cancelPaymentEndpoint,
  createRefund: createRefundEndpoint,
});
