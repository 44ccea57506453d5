import {
  cancelPayment,
  capturePayment,
  captureRequestSchema,
  createRefund,
  emptyRequestSchema,
  validate,
  validateRefundRequest,
} from '../../payments/index.js';
import { json } from '../contract/responses.js';
import { byRoute } from './endpoint.js';
import { ifValid, keyedEndpoint } from './keyed-endpoint.js';
import { listedPayment, refundView } from './views.js';

export const CHANGE_ENDPOINTS = {
  capturePayment: keyedEndpoint({
    name: 'capturePayment',
    operate: (call, body) => ifValid(validate(captureRequestSchema, body), (request) => capturePayment(call, request)),
    respond: ({ record }) => json(200, listedPayment(record)),
  }),
  cancelPayment: keyedEndpoint({
    name: 'cancelPayment',
    operate: (call, body) =>
      ifValid(validate(emptyRequestSchema, body), () => cancelPayment(call, call.address, call.attempt.mayHaveRun)),
    respond: ({ record }) => json(200, listedPayment(record)),
  }),
  createRefund: keyedEndpoint({
    name: 'createRefund',
    operate: (call, body) => createRefund(call, validateRefundRequest(body)),
    respond: ({ record }) => json(201, refundView(record)),
  }),
};

export const changePaymentEndpoint = byRoute(CHANGE_ENDPOINTS);
