import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { type Payment, PaymentsClient } from '../../../client/index.js';
import { type Authorization, authorize } from '../../../client/internal.js';
import { KEY_HEADER } from '../../../shared/key-header.js';
import { newIdempotencyKey } from '../../../shared/timed-key.js';
import { type Verdict, verdict } from '../rules.js';

export type Checks = Record<string, () => Promise<Verdict>>;

export interface Api {
  readonly url: string;
  readonly authorization: Authorization;
  readonly isSandbox: boolean;
  readonly order: { readonly amount: number; readonly currency: string; readonly paymentMethod: string };
}

const CALL_TIMEOUT_MS = 35_000;
const REFUND_AMOUNT = 50;

const keyed = () => ({ idempotencyKey: newIdempotencyKey() });
const statusIs = ({ status }: { status: unknown }, ...wanted: unknown[]) =>
  verdict(wanted.includes(status), `${status}`);

export const clientOf = ({ url, authorization }: Api) =>
  new PaymentsClient({ url, ...authorization, timeoutMs: CALL_TIMEOUT_MS });

export const pay = (api: Api, fields = {}, options = keyed()): Promise<Payment> =>
  clientOf(api).createPayment({ ...api.order, reference: options.idempotencyKey, ...fields }, options);

/** Calls every route, so that a right that a function's role lacks shows as that route's failure. */
export function routeChecks(api: Api): Checks {
  const client = clientOf(api);
  const authorized = async () => (await pay(api, { captureMethod: 'manual' })).id;
  const unsigned = (path: string, method: string) =>
    fetch(api.url + path, { method, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) });
  return {
    'A caller without credentials is refused': async () => statusIs(await unsigned('/payments', 'GET'), 401, 403),
    'Two key headers get 400': async () => statusIs({ status: await sendTwoKeys(api) }, 400),
    'A capture works': async () => statusIs(await client.capturePayment(await authorized(), {}, keyed()), 'succeeded'),
    'A cancel works': async () => statusIs(await client.cancelPayment(await authorized(), keyed()), 'canceled'),
    async 'A refund that is sent twice is made once'() {
      const [{ id }, options] = [await pay(api), keyed()];
      for (const _ of ['first', 'retry']) await client.createRefund(id, { amount: REFUND_AMOUNT }, options);
      const { amountRefunded } = await client.getPayment(id);
      return verdict(amountRefunded === REFUND_AMOUNT, `${amountRefunded} of ${REFUND_AMOUNT} refunded`);
    },
    async 'Reads, lists and redaction work'() {
      const options = keyed();
      const { id, providerId } = await pay(api, {}, options);
      // An index lags behind its table, so these lists need only answer.
      const lists = [client.listPayments(), client.listPayments({ providerId: providerId ?? '' })];
      for (const list of [...lists, client.listRefunds(id), client.listAllRefunds(), client.listMovements()])
        await list.next();
      const { paymentId } = await client.inspectKey(options.idempotencyKey);
      await client.redactPayment(id, keyed());
      return verdict(paymentId === id, id);
    },
    // The function reads its signing secret first, and answers 403 if there is none. A sandbox never has one.
    'The webhook refuses an unsigned call': async () => {
      const response = await unsigned('/webhooks/stripe', 'POST');
      const saw = `${response.status} ${(await response.json()).code}`;
      return verdict(saw === (api.isSandbox ? '403 webhook_not_configured' : '400 webhook_signature_invalid'), saw);
    },
  };
}

/** `fetch` would join the two headers itself. The point is to see what the gateway makes of them. */
async function sendTwoKeys({ url: origin, authorization, order }: Api): Promise<number | undefined> {
  const [url, body] = [new URL(`${origin}/payments`), JSON.stringify(order)];
  const signed = await authorize(
    { method: 'POST', url, headers: { 'Content-Type': 'application/json' }, body },
    authorization,
  );
  const headers = { ...Object.fromEntries(signed), [KEY_HEADER]: [newIdempotencyKey(), newIdempotencyKey()] };
  const options = { method: 'POST', headers, signal: AbortSignal.timeout(CALL_TIMEOUT_MS) };
  const request = url.protocol === 'https:' ? httpsRequest : httpRequest;
  return new Promise((resolve, reject) => {
    request(url, options, (response) => resolve(response.resume().statusCode))
      .on('error', reject)
      .end(body);
  });
}
