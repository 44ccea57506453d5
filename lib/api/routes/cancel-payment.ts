import { cancelPayment, emptyRequestSchema, validate } from '../../payments/index.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Endpoint } from './endpoint.js';
import { paymentActionEndpoint } from './payment-action.js';

export const cancelPaymentEndpoint = (runtime: Runtime): Endpoint =>
  paymentActionEndpoint(runtime, {
    name: 'cancelPayment',
    validate: (body) => validate(emptyRequestSchema, body),
    act: (services, { mayHaveRun }, address) => cancelPayment(services, address, mayHaveRun),
  });
