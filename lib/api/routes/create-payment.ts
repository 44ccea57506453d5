import { createPayment, isLive, rejectionOfDecline, validatePaymentRequest } from '../../payments/index.js';
import { json, problem } from '../contract/responses.js';
import { keyedEndpoint } from './keyed-endpoint.js';
import { paymentView } from './views.js';

export const createPaymentEndpoint = keyedEndpoint({
  name: 'createPayment',
  operate: (call, body) => createPayment(call, validatePaymentRequest(body)),
  respond({ record: payment, rejection }) {
    const { id: paymentId, decline } = payment;
    // While someone may hold its client secret a failed payment can still succeed, so a final "no" could prove false.
    if (!decline || isLive(payment)) return json(201, paymentView(payment), { Location: `/payments/${paymentId}` });
    const { code, ...members } = rejection ?? rejectionOfDecline(decline);
    return problem(code, { ...members, paymentId });
  },
});
