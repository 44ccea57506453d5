import { readPayment } from '../../payments/index.js';
import { json, problem } from '../contract/responses.js';
import { paymentInPath, reportFailure, tenantEndpoint } from './endpoint.js';
import { paymentView } from './views.js';

export const getPaymentEndpoint = tenantEndpoint('getPayment', async (call) => {
  const address = paymentInPath(call);
  const payment = address && (await readPayment(call, address, (error) => reportFailure(call, error)));
  return payment ? json(200, paymentView(payment)) : problem('payment_not_found');
});
