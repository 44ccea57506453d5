import type { HttpResponse } from '../../idempotency/internal.js';
import {
  createPayment,
  isLive,
  type Payment,
  type Rejection,
  rejectionOfDecline,
  validatePaymentRequest,
} from '../../payments/index.js';
import { json, problem } from '../contract/responses.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Endpoint } from './endpoint.js';
import { keyedEndpoint } from './keyed-endpoint.js';
import { paymentView } from './views.js';

export const createPaymentEndpoint = (runtime: Runtime): Endpoint =>
  keyedEndpoint(runtime, {
    name: 'createPayment',
    bodyIsOptional: false,
    validate: validatePaymentRequest,
    operate: ({ services, tenant, validated }, operation) => createPayment(services, operation, tenant, validated),
    respond: ({ record, rejection }) => responseOf(record, rejection),
  });

function responseOf(payment: Payment, rejection: Rejection | undefined): HttpResponse {
  const { id: paymentId, decline } = payment;
  // While someone may hold its client secret a failed payment can still succeed, so a final "no" could prove false.
  if (!decline || isLive(payment)) return json(201, paymentView(payment), { Location: `/payments/${paymentId}` });
  const { code, ...members } = rejection ?? rejectionOfDecline(decline);
  return problem(code, { ...members, paymentId });
}
