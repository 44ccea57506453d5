import type { Operation } from '../../idempotency/internal.js';
import {
  type Address,
  type Outcome,
  type Payment,
  type Plan,
  rejected,
  type Services,
  type Validated,
  withoutWrites,
} from '../../payments/index.js';
import type { RouteName } from '../contract/definition.js';
import { json } from '../contract/responses.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Endpoint, paymentInPath } from './endpoint.js';
import { keyedEndpoint } from './keyed-endpoint.js';
import { listedPayment } from './views.js';

export interface PaymentAction<Request> {
  readonly name: RouteName;
  validate(body: unknown): Validated<Request>;
  act(services: Services, operation: Operation, payment: Address, request: Request): Promise<Plan<Outcome<Payment>>>;
}

/** A keyed POST that acts on the payment in its path, and responds with that payment. */
export const paymentActionEndpoint = <Request>(
  runtime: Runtime,
  { name, validate, act }: PaymentAction<Request>,
): Endpoint =>
  keyedEndpoint<Request, Payment>(runtime, {
    name,
    bodyIsOptional: true,
    validate,
    async operate(call, operation) {
      const { services, validated } = call;
      const payment = paymentInPath(call);
      if (!payment) return withoutWrites({ kind: 'notFound' });
      return validated.kind === 'valid'
        ? act(services, operation, payment, validated.request)
        : rejected(validated.rejection);
    },
    respond: ({ record }) => json(200, listedPayment(record)),
  });
