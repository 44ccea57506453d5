import { emptyRequestSchema, redactPayment, validate } from '../../payments/index.js';
import { json } from '../contract/responses.js';
import { ifValid, keyedEndpoint } from './keyed-endpoint.js';
import { listedPayment } from './views.js';

export const redactPaymentEndpoint = keyedEndpoint({
  name: 'redactPayment',
  operate: (call, body) => ifValid(validate(emptyRequestSchema, body), () => redactPayment(call, call.address)),
  respond: ({ record }) => json(200, listedPayment(record)),
});
