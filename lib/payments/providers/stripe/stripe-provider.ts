import type { Agent } from 'node:http';
import Stripe from 'stripe';
import type { Deadline } from '../../../shared/deadline.js';
import type { PaymentOrder } from '../../domain/order.js';
import type { Kind } from '../../domain/provider-objects.js';
import type { MovementQuery } from '../../movements/provider-movements.js';
import { listBalance } from '../../movements/stripe-movements.js';
import {
  type CaptureOrder,
  credentialOf,
  type ListQuery,
  type Provider,
  type RefundOrder,
  type SendResult,
  unknownToAccount,
} from '../provider.js';
import { type StripeFailure, toFailedSend, toFailure, toProviderError, wasNotSent } from './stripe-errors.js';
import { fromIntent, fromRefund, toConfirmParams, toCreateParams } from './stripe-objects.js';
import { type Readers, readersOf } from './stripe-readers.js';

type HttpClient = ReturnType<typeof Stripe.createNodeHttpClient>;

interface StripeSettings {
  readonly secretKey: string;
  /** Another Stripe-compatible origin. */
  readonly apiUrl?: string;
  readonly httpAgent?: Agent;
}

export class StripeProvider implements Provider {
  readonly credential: string;
  private readonly v1: Stripe['v1'];
  private readonly readers: Readers;

  constructor({ secretKey, apiUrl, httpAgent }: StripeSettings) {
    const url = apiUrl ? new URL(apiUrl) : undefined;
    const isPlain = url?.protocol === 'http:';
    const stripe = new Stripe(secretKey, {
      ...(url && { host: url.hostname, port: url.port || (isPlain ? 80 : 443), protocol: isPlain ? 'http' : 'https' }),
      httpClient: withoutHiddenResends(Stripe.createNodeHttpClient(httpAgent)),
      maxNetworkRetries: 0,
      telemetry: false,
    });
    this.credential = credentialOf(secretKey);
    this.v1 = stripe.v1;
    this.readers = readersOf(stripe.v1);
  }

  create(order: PaymentOrder, idempotencyKey: string, deadline: Deadline) {
    return writeIntent(deadline, () => this.v1.paymentIntents.create(toCreateParams(order), { idempotencyKey }));
  }

  confirm(id: string, order: PaymentOrder, idempotencyKey: string, deadline: Deadline) {
    return writeIntent(deadline, () => this.v1.paymentIntents.confirm(id, toConfirmParams(order), { idempotencyKey }));
  }

  capture(id: string, { amount, metadata }: CaptureOrder, idempotencyKey: string, deadline: Deadline) {
    const params = { amount_to_capture: amount, metadata };
    return writeIntent(deadline, () => this.v1.paymentIntents.capture(id, params, { idempotencyKey }));
  }

  cancel(id: string, idempotencyKey: string, deadline: Deadline) {
    return writeIntent(deadline, () => this.v1.paymentIntents.cancel(id, {}, { idempotencyKey }));
  }

  createAndConfirm(order: PaymentOrder, idempotencyKey: string, deadline: Deadline) {
    return writeIntent(deadline, () => this.v1.paymentIntents.create(toCreateParams(order, order), { idempotencyKey }));
  }

  async refund(order: RefundOrder, idempotencyKey: string, deadline: Deadline) {
    const { paymentProviderId, amount, reason, metadata } = order;
    const params = { payment_intent: paymentProviderId, amount, reason, metadata };
    const create = async () => fromRefund(await this.v1.refunds.create(params, { idempotencyKey }));
    return write(deadline, create, (failure, result) => {
      if (result.kind !== 'rejected') return undefined;
      const { code, param } = failure;
      if (code === 'resource_missing') {
        const ran = result.covers === 'send' ? 'maybe' : 'no';
        return { kind: 'failed', error: unknownToAccount(paymentProviderId), ran };
      }
      const exceeds = code === 'charge_already_refunded' || (param === 'amount' && code !== 'amount_too_small');
      return exceeds ? { ...result, rejection: { ...result.rejection, code: 'refund_exceeds_payment' } } : undefined;
    });
  }

  get<Read extends Kind>(kind: Read, id: string, deadline: Deadline) {
    return call(deadline, () => this.readers[kind].get(id)).catch((error) =>
      toFailure(error).statusCode === 404 ? undefined : throwAsProviderError(error),
    );
  }

  list<Listed extends Kind>(query: ListQuery<Listed>, deadline: Deadline) {
    const { kind, paymentProviderId } = query;
    return call(deadline, () => this.readers[kind].list(query)).catch((error) => {
      if (paymentProviderId && toFailure(error).code === 'resource_missing') throw unknownToAccount(paymentProviderId);
      return throwAsProviderError(error);
    });
  }

  listMovements(query: MovementQuery, deadline: Deadline) {
    return call(deadline, () => listBalance(this.v1, query)).catch(throwAsProviderError);
  }
}

function throwAsProviderError(error: unknown): never {
  throw toProviderError(toFailure(error));
}

const writeIntent = (deadline: Deadline, request: () => Promise<Stripe.PaymentIntent>) =>
  write(
    deadline,
    async () => fromIntent(await request()),
    ({ payment_intent: intent, code, statusCode }, usual) => {
      if (usual.kind !== 'rejected') return undefined;
      // These are about the intent and not about the request, so they say nothing of what else has happened to it.
      const covers = code === 'payment_intent_unexpected_state' || statusCode === 404 ? 'send' : usual.covers;
      return { ...usual, covers, object: intent && fromIntent(intent) };
    },
  );

/** Sends a write. `reinterpret` may give an error another meaning than the usual one. */
async function write<Made>(
  deadline: Deadline,
  request: () => Promise<Made>,
  reinterpret?: (failure: StripeFailure, usual: SendResult<never>) => SendResult<Made> | undefined,
): Promise<SendResult<Made>> {
  let hasLostSend = false;
  try {
    const object = await call(deadline, request, (failure) => {
      hasLostSend = !wasNotSent(failure);
    });
    return { kind: 'done', object };
  } catch (error) {
    const failure = toFailure(error);
    const usual = toFailedSend(failure, hasLostSend);
    return reinterpret?.(failure, usual) ?? usual;
  }
}

/** Sends once more after a broken connection, because a kept-alive socket often dies while Lambda is frozen. */
async function call<Reply>(deadline: Deadline, request: () => Promise<Reply>, onResend?: (why: StripeFailure) => void) {
  try {
    return await deadline.bound(request);
  } catch (error) {
    const failure = toFailure(error);
    if (failure.type !== 'StripeConnectionError') throw error;
    onResend?.(failure);
    return deadline.bound(request);
  }
}

/**
 * The SDK resends after a reset connection whatever `maxNetworkRetries` says, from a timer that can fire in a later
 * invocation. It tells a reset by the error's code, so the code is taken off and the resending left to us.
 */
function withoutHiddenResends(client: HttpClient): HttpClient {
  return {
    getClientName: () => client.getClientName(),
    makeRequest: (...request) =>
      client.makeRequest(...request).catch((cause: unknown) => {
        throw new Error('The connection failed.', { cause });
      }),
  };
}
