import type { NewPaymentJson, PaymentJson } from '../api/contract/json-types.js';
import { newIdempotencyKey } from '../shared/timed-key.js';
import type { PaymentsClient } from './client.js';
import { OutcomeUnknownError, PaymentsError } from './errors.js';
import { pause } from './timers.js';

export type Order = NewPaymentJson & { readonly reference: string };

const POLL_MS = 500;
/** A call that cancels a payment to replace it records its own a moment later. */
const REPLACED_WITHIN_POLLS = 6;
/** No request runs for longer. Canceling one that does is safe too, because a payment that has succeeded stays. */
const LONGEST_REQUEST_MS = 30_000;

/** Pays the order unless it has a live payment. The reference is what makes each round safe to repeat. */
export async function payOrder(
  client: PaymentsClient,
  order: Order,
  timeoutMs: number,
  signal: AbortSignal | undefined,
): Promise<PaymentJson> {
  const startedAtMs = Date.now();
  const timeLeftMs = () => startedAtMs + timeoutMs - Date.now();
  const limits = () => ({ signal, timeoutMs: Math.max(1, timeLeftMs()) });
  let idempotencyKey = order.confirmationToken ? await keyOfToken(order) : newIdempotencyKey();
  let paymentId: string | undefined;

  /** Gives nothing if there must be another round. */
  async function round(): Promise<PaymentJson | undefined> {
    const options = { body: order, idempotencyKey, isNewKey: true, ...limits() };
    const sent = await client.send<PaymentJson>('POST', '/payments', options).catch(keep('reference_in_use'));
    const isOwn = !(sent instanceof PaymentsError);
    paymentId = isOwn ? sent.data.id : sent.paymentId;
    // A token's key can replay an earlier call's response, which may be out of date.
    if (isOwn && !(sent.replayed && order.confirmationToken)) {
      if (sent.data.status !== 'canceled') return sent.data;
      // A second click may have replaced it. Otherwise someone meant to stop this order, and it is not paid again.
      if (!(await getsAnotherPayment())) throw canceledError(sent.data.id);
      idempotencyKey = newIdempotencyKey();
      return undefined;
    }

    const live = await client.getPayment(paymentId ?? '', limits()).catch(keep('payment_not_found'));
    if (live instanceof PaymentsError) return undefined;
    switch (live.status) {
      case 'unresolved':
        if (Date.now() - Math.min(startedAtMs, Date.parse(live.createdAt)) < LONGEST_REQUEST_MS) return undefined;
        break;
      case 'failed':
      case 'canceled':
        break;
      default:
        if (isOwn) return live;
        checkPrice(order, live, sent);
        if (live.status !== 'requires_action' || live.paymentMethod === order.paymentMethod) return live;
    }
    // Its 3-D Secure page may still be open. If the shopper has just paid there, the next round finds that payment.
    if (live.status !== 'canceled') await client.cancelPayment(live.id, limits()).catch(keep('invalid_request'));
    if (isOwn) idempotencyKey = newIdempotencyKey();
    return undefined;
  }

  async function getsAnotherPayment(): Promise<boolean> {
    for (let polls = 0; polls < REPLACED_WITHIN_POLLS; polls++) {
      await pause(POLL_MS, signal);
      for await (const { status } of client.listPayments({ reference: order.reference, ...limits() })) {
        if (status !== 'canceled' && status !== 'failed') return true;
      }
    }
    return false;
  }

  try {
    for (let rounds = 0; timeLeftMs() > 0; rounds++) {
      const payment = await round();
      if (payment) return payment;
      await pause(Math.min(POLL_MS, rounds * 100), signal);
    }
    throw new Error("The order's earlier payment is still running.");
  } catch (error) {
    const isRefusal = error instanceof PaymentsError && (error.status ?? 500) < 500 && error.status !== 429;
    if (isRefusal || error instanceof TypeError) throw error;
    paymentId = (error instanceof OutcomeUnknownError && error.paymentId) || paymentId;
    const message = 'It is not known yet whether the order is paid. Call payOrder again with the same reference.';
    throw new OutcomeUnknownError(idempotencyKey, error, 'unfinished', { paymentId }, message);
  }
}

/** A token works once, and its payment does not name it. So the same request gets the same key, and finds its payment. */
async function keyOfToken(order: Order): Promise<string> {
  const hash = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(JSON.stringify(order)));
  return `order-${btoa(String.fromCharCode(...new Uint8Array(hash)))}`;
}

/** Turns the error with this code into a result. */
const keep = (code: string) => (error: unknown) => {
  if (error instanceof PaymentsError && error.code === code) return error;
  throw error;
};

function canceledError(paymentId: string): PaymentsError {
  const detail = `${paymentId} was canceled while it was being made, and the order has no live payment.`;
  const problem = { type: 'about:blank', title: 'Conflict', status: 409, code: 'payment_canceled', retryable: false };
  return new PaymentsError(detail, problem.status, { ...problem, detail, paymentId });
}

function checkPrice(order: Order, live: PaymentJson, conflict: PaymentsError): void {
  if (live.amount === order.amount && live.currency === order.currency.toLowerCase()) return;
  throw new PaymentsError(
    `The order has the payment ${live.id} for another amount: ${live.amount} ${live.currency}, ${live.status}. Cancel it, or if it has succeeded, pay the difference under a new reference.`,
    409,
    conflict.problem,
  );
}
