import { createRefund, validateRefundRequest, withoutWrites } from '../../payments/index.js';
import { json } from '../contract/responses.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Endpoint, paymentInPath } from './endpoint.js';
import { keyedEndpoint } from './keyed-endpoint.js';
import { refundView } from './views.js';

export const createRefundEndpoint = (runtime: Runtime): Endpoint =>
  keyedEndpoint(runtime, {
    name: 'createRefund',
    bodyIsOptional: true,
    validate: validateRefundRequest,
    async operate(call, operation) {
      const payment = paymentInPath(call);
      if (!payment) return withoutWrites({ kind: 'notFound' });
      return createRefund(call.services, operation, payment, call.validated);
    },
    respond: ({ record }) => json(201, refundView(record)),
  });
