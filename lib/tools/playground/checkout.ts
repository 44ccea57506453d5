import { newIdempotencyKey, PaymentsClient } from '../../client/index.js';
import { REPLAYED_HEADER } from '../../shared/key-header.js';
import { currentOrder, type Result, saveExchange, saveOrder } from './order.js';

export type Fault = 'doubleClick' | 'lostReply' | 'slowProvider' | 'changedAmount' | 'lostKey';

export const SLOW_METHOD = 'pm_sandbox_slow';

const AMOUNT = 1999;
const CHANGED_AMOUNT = 2999;
// Twice what the slow provider takes.
const ATTEMPT_TIMEOUT_MS = 6000;

export const dollars = (cents: number): string => `$${(cents / 100).toFixed(2)}`;

/** Pays the current order as a shop would, and puts every request and response on its timeline. */
export async function pay(has: (fault: Fault) => boolean, sender: string): Promise<void> {
  const { reference, payment = newPayment(has('slowProvider')) } = currentOrder();
  const order = { reference, payment };
  saveOrder(order);
  let losesReply = has('lostReply');

  /** The client does the retrying. Its `fetch` is only watched, and made to lose a reply on request. */
  function send(idempotencyKey: string, amount: number) {
    const request = `POST /payments · ${dollars(amount)}${idempotencyKey === payment.key ? '' : ' · new key'}`;
    const watchedFetch: typeof fetch = async (...parameters) => {
      const [id, sentAtMs] = [crypto.randomUUID(), Date.now()];
      const record = (result?: Result) => saveExchange(order, id, { request, sentAtMs, sender, result });
      record();
      try {
        const response = await fetch(...parameters);
        if (response.ok && losesReply) {
          losesReply = false;
          throw new Error('The server responded, but the reply was lost.');
        }
        record(await describe(response));
        return response;
      } catch (error) {
        record({ atMs: Date.now(), headline: 'No response', detail: (error as Error).message, tone: 'wait' });
        throw error;
      }
    };
    const { paymentMethod } = payment;
    return new PaymentsClient({
      url: location.origin,
      token: 'playground',
      attemptTimeoutMs: ATTEMPT_TIMEOUT_MS,
      fetch: watchedFetch,
    }).createPayment(
      { amount, currency: 'usd', paymentMethod, reference, metadata: { playgroundOrder: reference } },
      { idempotencyKey },
    );
  }

  // Every rejection is already on the timeline.
  const clicks = Array.from({ length: has('doubleClick') ? 2 : 1 }, () => send(payment.key, AMOUNT));
  const results = await Promise.allSettled(clicks);
  // Until the order is paid, one of the requests below could be the one that pays it.
  if (!results.some((result) => result.status === 'fulfilled' && result.value.status === 'succeeded')) return;
  if (has('changedAmount')) await Promise.allSettled([send(payment.key, CHANGED_AMOUNT)]);
  if (has('lostKey')) await Promise.allSettled([send(newIdempotencyKey(), AMOUNT)]);
}

const newPayment = (isSlow: boolean) => ({
  key: newIdempotencyKey(),
  paymentMethod: isSlow ? SLOW_METHOD : 'pm_card_visa',
  startedAtMs: Date.now(),
});

async function describe(response: Response): Promise<Result> {
  const { status, ok, headers } = response;
  const body = await response.clone().json();
  const atMs = Date.now();
  if (ok) {
    const [word, tone] = headers.has(REPLAYED_HEADER)
      ? (['Replayed', 'replay'] as const)
      : (['Created', 'new'] as const);
    return { atMs, headline: `${status} ${word}`, paymentId: body.id, state: body.status, tone };
  }
  const { code = '', paymentId, detail = body.message, retryable = status >= 500 } = body;
  return { atMs, headline: `${status} ${code}`, paymentId, detail, state: code, tone: retryable ? 'wait' : 'rejected' };
}
