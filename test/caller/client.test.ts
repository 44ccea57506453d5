import { randomUUID } from 'node:crypto';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SignatureV4 } from '@smithy/signature-v4';
import { describe, expect, test, vi } from 'vitest';
import { awsScopeOf } from '../../lib/client/authorization.js';
import { newIdempotencyKey, PaymentsClient } from '../../lib/client/index.js';
import { timeOfKeyMs } from '../../lib/shared/timed-key.js';
import { ORDER } from '../support/runner.js';
import { eventually, useService } from '../support/service.js';
import { serveInTurn } from './scripted-server.js';

const PAID = [201, { id: 'pay_1' }];
const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );
async function all(list) {
  const entries = [];
  for await (const entry of list) entries.push(entry);
  return entries;
}

describe('against the service', () => {
  const service = useService();
  const connect = (options) => new PaymentsClient({ url: `${service.api.url}/`, token: randomUUID(), ...options });

  test('it pays once through lost replies, refunds, and reads it all back', async () => {
    let lost = 0;
    const fetchAndLose = async (...request) => {
      const response = await fetch(...request);
      if (response.status === 201 && lost++ === 0) throw new TypeError('fetch failed');
      return response;
    };
    const client = connect({ fetch: fetchAndLose });
    service.stripeFaults.inject('loseReply', { times: 2 });
    const idempotencyKey = ' order "1", part 2';
    const payment = await client.createPayment(ORDER, { idempotencyKey });
    expect(service.ledger.charges.map(({ id }) => id)).toEqual([payment.providerId]);
    expect(await client.inspectKey(idempotencyKey)).toMatchObject({ state: 'completed', attempts: 2, payment });

    const refund = await client.createRefund(payment.id, { amount: 99 });
    expect((await client.getPayment(payment.id)).amountRefunded).toBe(99);
    expect((await client.listRefunds(payment.id).next()).value).toEqual(refund);
    const declined = await failureOf(client.createPayment({ ...ORDER, paymentMethod: 'pm_card_visa_chargeDeclined' }));
    expect(declined).toMatchObject({
      name: 'PaymentsError',
      status: 402,
      code: 'payment_declined',
      problem: { declineCode: 'generic_decline' },
    });
  });

  test('when it gives up, its error has the key to resume with', async () => {
    const client = connect();
    const charges = service.ledger.charges.length;
    const fault = service.storeFaults.inject('down', { on: 'TransactWriteItems' });
    const error = await failureOf(client.createPayment(ORDER, { timeoutMs: 900 }));
    expect([error.name, error.message.includes(error.idempotencyKey)]).toEqual(['OutcomeUnknownError', false]);
    fault.release();
    await client.createPayment(ORDER, { idempotencyKey: error.idempotencyKey });
    expect(service.ledger.charges).toHaveLength(charges + 1);
  });

  test('a call that is resumed after the TTL charges once, and is told not to resend', async () => {
    const { url } = await service.startRunner({ IDEMPOTENCY_TTL_SECONDS: '5' });
    const charges = service.ledger.charges.length;
    const controller = new AbortController();
    const fetchAndCrash = (...request) => fetch(...request).then(() => controller.abort());
    const { idempotencyKey, retryable } = await failureOf(
      connect({ url, token: 'late', fetch: fetchAndCrash }).createPayment(ORDER, { signal: controller.signal }),
    );
    expect([retryable, Date.now() - timeOfKeyMs(idempotencyKey) < 60_000]).toEqual([true, true]);

    const client = connect({ url, token: 'late' });
    await eventually(() => client.inspectKey(idempotencyKey).catch((error) => error.message)).toMatch(/unused or/i);
    expect(await failureOf(client.createPayment(ORDER, { idempotencyKey }))).toMatchObject({
      name: 'OutcomeUnknownError',
      reason: 'key_expired',
      retryable: false,
    });
    expect(service.ledger.charges).toHaveLength(charges + 1);
  });

  test('another card under a key with an unknown outcome is no "no", and the payment can be canceled', async () => {
    const client = connect({ token: 'second card' });
    const charges = service.ledger.charges.length;
    const [idempotencyKey, order] = [newIdempotencyKey(), { ...ORDER, reference: 'order 1' }];
    const secondCard = { ...order, paymentMethod: 'pm_card_pendingRefund' };
    const fault = service.stripeFaults.inject('down', { on: ({ operation }) => operation.endsWith('/confirm') });
    expect((await service.api.pay(idempotencyKey, order, { tenant: 'second card' })).status).toBe(503);
    fault.release();

    const error = await failureOf(client.createPayment(secondCard, { idempotencyKey }));
    expect(error).toMatchObject({ name: 'OutcomeUnknownError', reason: 'key_reused', retryable: false });
    expect(await failureOf(client.createPayment(secondCard))).toMatchObject({
      name: 'PaymentsError',
      code: 'reference_in_use',
      paymentId: error.paymentId,
    });
    expect((await client.cancelPayment(error.paymentId)).status).toBe('canceled');
    await client.createPayment(secondCard);
    await client.createPayment(order, { idempotencyKey }).catch(() => {});
    expect(service.ledger.charges).toHaveLength(charges + 1);
  });

  test('it captures, redacts and filters lists', async () => {
    const client = connect();
    const createdFrom = new Date();
    const reference = '注文 1+1&limit=1';
    await client.createPayment(ORDER);
    const { id } = await client.createPayment({ ...ORDER, reference, captureMethod: 'manual', description: 'Ann' });
    expect(await client.capturePayment(id, { amount: 1500 })).toMatchObject({ amountCaptured: 1500 });
    const refund = await client.createRefund(id);
    expect((await client.redactPayment(id)).description).toBeNull();

    expect(await all(client.listPayments({ reference }))).toMatchObject([{ id, amountRefunded: 1500 }]);
    expect(await all(client.listPayments({ createdTo: createdFrom }))).toEqual([]);
    expect(await all(client.listAllRefunds({ createdFrom }))).toEqual([refund]);
  });

  test('no slip with an amount refunds the whole payment', async () => {
    const client = connect();
    const { id } = await client.createPayment(ORDER);
    for (const fields of [{ amount: null }, { amount: '500' }, { amount: 5.5 }, { amount: 0 }, { Amount: 500 }]) {
      expect((await failureOf(client.createRefund(id, fields))).code).toBe('invalid_request');
    }
    expect(service.stripeFaults.calls.filter(({ operation }) => operation.includes('refunds'))).toEqual([]);
  });
});

test('it resends one key and one body after each transient failure, and makes a new key for a new intent', async () => {
  // No jitter, so that the test does not wait.
  vi.spyOn(Math, 'random').mockReturnValue(0);
  const { url, requests } = await serveInTurn(
    'cut',
    [409],
    [429],
    [500],
    [502, '<html>'],
    'hang',
    [200, '<html>'],
    PAID,
  );
  const client = new PaymentsClient({ url, attemptTimeoutMs: 500 });
  const order = { ...ORDER };
  const paying = client.createPayment(order);
  order.amount = 1;
  expect(await paying).toEqual({ id: 'pay_1' });
  expect(new Set(requests.map(({ key, body }) => key + body))).toEqual(
    new Set([requests[0].key + JSON.stringify(ORDER)]),
  );
  await client.createPayment(order);
  expect([requests.length, requests[8].key === requests[0].key]).toEqual([9, false]);
  vi.restoreAllMocks();
});

test('it waits for Retry-After, and gives up at once if that is past its deadline', async () => {
  const { url, requests } = await serveInTurn(
    [503, {}, { 'retry-after': '1' }],
    [429, {}, { 'retry-after': new Date(Date.now() + 3600_000).toUTCString() }],
  );
  expect((await failureOf(new PaymentsClient({ url }).createPayment(ORDER))).name).toBe('OutcomeUnknownError');
  expect([requests.length, requests[1].atMs - requests[0].atMs >= 999]).toEqual([2, true]);
});

test.each([
  ['a 422', [[422, { code: 'idempotency_key_reused', retryable: false }]], 'PaymentsError'],
  ['a reference in use', [[409, { code: 'reference_in_use', retryable: false }]], 'PaymentsError'],
  ["a route's own 412", [[412, { code: 'stale_version', retryable: false }]], 'PaymentsError'],
  ['a 401 at once', [[401]], 'PaymentsError'],
  ['a redirect', [[307, {}, { location: '/elsewhere' }]], 'PaymentsError'],
  ['a decline after a lost reply', ['cut', [402, { code: 'payment_declined', retryable: false }]], 'PaymentsError'],
  ['a 401 after a lost reply', ['cut', [401]], 'OutcomeUnknownError'],
])('%s ends the call', async (_name, replies, errorName) => {
  const { url, requests } = await serveInTurn(...replies);
  expect((await failureOf(new PaymentsClient({ url }).createPayment(ORDER))).name).toBe(errorName);
  expect(requests).toHaveLength(replies.length);
});

test.each([
  ['key_expired', [412, { code: 'idempotency_key_expired', retryable: false }]],
  ['key_reused', [422, { code: 'idempotency_key_reused', retryable: false, outcome: 'unknown' }]],
  ['not_resumable', [500, { code: 'idempotency_outcome_unknown', retryable: false }]],
])('%s is an unknown outcome even for a new key, and its advice is not to resend', async (reason, reply) => {
  const { url, requests } = await serveInTurn(reply);
  const error = await failureOf(new PaymentsClient({ url }).createPayment(ORDER));
  expect(error).toMatchObject({ name: 'OutcomeUnknownError', reason, retryable: false });
  expect([requests.length, error.message]).toEqual([1, expect.not.stringContaining('the same call')]);
});

test('the paymentId of one response outlasts later failures, and a key with no time gets a time limit', async () => {
  const unavailable = [503, { code: 'provider_unavailable', retryable: true, paymentId: 'pay_1' }];
  const client = new PaymentsClient({ url: (await serveInTurn(unavailable, 'cut', [401])).url });
  expect(await failureOf(client.createPayment(ORDER, { idempotencyKey: 'order-1' }))).toMatchObject({
    paymentId: 'pay_1',
    retryable: true,
    message: expect.stringContaining("before the server's keys expire"),
  });
});

test('an unknown outcome names its refund', async () => {
  const problem = { code: 'outcome_unknown', retryable: true, paymentId: 'pay_1', refundId: 're_1' };
  const { url } = await serveInTurn([503, problem, { 'retry-after': '90' }]);
  const error = await failureOf(new PaymentsClient({ url }).createRefund('pay_1'));
  expect(error).toMatchObject({ paymentId: 'pay_1', refundId: 're_1', message: expect.stringContaining('for re_1') });
});

test('a write with any method has a key, and giving up on it is no "no"', async () => {
  const { url, requests } = await serveInTurn('cut', [401]);
  expect(await failureOf(new PaymentsClient({ url }).send('delete', '/subscriptions/1'))).toMatchObject({
    name: 'OutcomeUnknownError',
    idempotencyKey: requests[0].key,
  });
});

test.each([['hang'], [[503, {}, { 'retry-after': '50' }]]])(
  'an abort during %j leaves the outcome unknown',
  async (reply) => {
    const { url, requests } = await serveInTurn(reply);
    const controller = new AbortController();
    const paying = failureOf(new PaymentsClient({ url }).createPayment(ORDER, { signal: controller.signal }));
    await expect.poll(() => requests.length).toBe(1);
    controller.abort('enough');
    expect(await paying).toMatchObject({
      name: 'OutcomeUnknownError',
      idempotencyKey: requests[0].key,
      cause: 'enough',
    });
  },
);

test.each([
  ['a 403', undefined, 'PaymentsError'],
  ['a token function that fails', () => Promise.reject(new RangeError('No token')), 'RangeError'],
])('%s says nothing of a key that may have been sent before', async (_name, token, errorForNewKey) => {
  const client = new PaymentsClient({ url: (await serveInTurn([403])).url, token });
  const nameWith = async (options) =>
    (await failureOf(client.createPayment(ORDER, { idempotencyKey: 'k', ...options }))).name;
  expect([await nameWith({}), await nameWith({ isNewKey: true })]).toEqual(['OutcomeUnknownError', errorForNewKey]);
});

class Return {
  get amount() {
    return 500;
  }
}

test.each([
  ['"amount" is given', (client) => client.createRefund('pay_1', { amount: undefined })],
  ['"amount" is given', (client) => client.capturePayment('pay_1', { amount: () => 500 })],
  ['"amount" is given', (client) => client.createRefund('pay_1', new Return())],
  ['"reference" has no value', (client) => client.createPayment({ amount: 500, reference: undefined })],
  ['"reference" has no value', (client) => client.createPayment({ amount: 500, reference: null })],
  ['"amount" is a bigint', (client) => client.createRefund('pay_1', { amount: 500n })],
  ['"amount" is NaN', (client) => client.createRefund('pay_1', { amount: Number.NaN })],
  ['"amount" is Infinity', (client) => client.send('POST', '/transfers', { body: { amount: 1 / 0 } })],
  ['not Number', (client) => client.createRefund('pay_1', 500)],
  ['not Null', (client) => client.createRefund('pay_1', null)],
  ['not Promise', (client) => client.createRefund('pay_1', Promise.resolve({ amount: 500 }))],
  ['not Map', (client) => client.capturePayment('pay_1', new Map([['amount', 500]]))],
  ['a URLSearchParams', (client) => client.send('POST', '/refunds', { body: new URLSearchParams('amount=500') })],
  ['"amount" is not an option', (client) => client.createRefund('pay_1', {}, { amount: 500 })],
  ['"amount" is not an option', (client) => client.cancelPayment('pay_1', { amount: 500 })],
  ['"amount" is not an option', (client) => client.send('POST', '/payments/pay_1/refunds', { amount: 500 })],
  ["payment's id", (client) => client.createRefund({ payment_intent: 'pi_1', amount: 500 })],
  ['next argument', (client) => client.createRefund('pay_1', { idempotencyKey: 'k' })],
  ['next argument', (client) => client.createPayment({ ...ORDER, idempotencyKey: 'k' })],
  ['not String', (client) => client.createPayment(ORDER, 'k')],
  ['"idempotency_key" is not', (client) => client.createPayment(ORDER, { idempotency_key: 'k' })],
  ['"idempotencyKey" is Undefined', (client) => client.createPayment(ORDER, { idempotencyKey: undefined })],
  ['"idempotencyKey" is Null', (client) => client.createPayment(ORDER, { idempotencyKey: null })],
  ['"stripeAccount" is not', (client) => client.createPayment(ORDER, { stripeAccount: 'acct_1' })],
  ['"stripeAccount" is not', (_client, url) => new PaymentsClient({ url, stripeAccount: 'acct_1' })],
  ['too many arguments', (client) => client.cancelPayment('pay_1', {}, { idempotencyKey: 'k' })],
  ['"reference" is Undefined', (client) => client.listPayments({ reference: undefined })],
  ['"created" is not', (client) => client.listAllRefunds({ created: { gte: 1 } })],
  ['no query', (_client, url) => new PaymentsClient({ url: `${url}/?stage=test` })],
])('nothing that a caller says is dropped: %s (%#)', async (cause, call) => {
  const { url, requests } = await serveInTurn(PAID);
  const error = await failureOf((async () => call(new PaymentsClient({ url }), url))());
  expect([error.name, error.message, requests]).toEqual(['TypeError', expect.stringContaining(cause), []]);
});

test('what cannot be sent fails at once, and sends nothing', async () => {
  const { url, requests } = await serveInTurn(PAID);
  const client = new PaymentsClient({ url });
  await expect(client.createPayment(ORDER, { signal: AbortSignal.abort('early') })).rejects.toBe('early');
  await expect(client.createPayment(ORDER, { idempotencyKey: 'ключ' })).rejects.toThrow('printable ASCII');
  await expect(client.createPayment(ORDER, { timeoutMs: Number.NaN })).rejects.toThrow('"timeoutMs"');
  await expect(client.createRefund('pay_1', {}, { idempotencyKey: '' })).rejects.toThrow('empty');
  await expect(client.getPayment('..')).rejects.toThrow("payment's id");
  await expect(new PaymentsClient({ url, token: 'a\nb' }).getPayment('pay_1')).rejects.toThrow('The token is');
  await expect(new PaymentsClient({ url, credentials: { accessKeyId: 'a' } }).getPayment('pay_1')).rejects.toThrow(
    '"region"',
  );
  expect(() => new PaymentsClient({ url: 'localhost:3000' })).toThrow('"url"');
  expect(requests).toEqual([]);
});

test('a list fetches each page when it is reached', async () => {
  const { url, requests } = await serveInTurn(
    [200, { data: [1, 2], nextCursor: 'a&b' }],
    [503],
    [200, { data: [3], nextCursor: null }],
  );
  const seen = [];
  for await (const entry of new PaymentsClient({ url }).listPayments()) seen.push([entry, requests.length]);
  expect([seen, requests[2].url, requests[0].key]).toEqual([
    [
      [1, 1],
      [2, 1],
      [3, 3],
    ],
    '/payments?limit=100&cursor=a%26b',
    undefined,
  ]);
});

test('it signs as the AWS SDK does, and asks for credentials on each attempt', async () => {
  const { url, requests } = await serveInTurn([503], PAID);
  const credentials = (index) => ({ accessKeyId: `key${index}`, secretAccessKey: 'secret', sessionToken: 'session' });
  let asked = 0;
  await new PaymentsClient({ url, region: 'eu-west-1', credentials: async () => credentials(asked++) }).createPayment(
    ORDER,
  );

  const { headers, body } = requests[1];
  const names = /SignedHeaders=([^,]+)/.exec(headers.authorization)[1].split(';');
  const { sha256 } = new DynamoDBClient({ endpoint: url, credentials: credentials(0) }).config;
  const signer = new SignatureV4({
    service: 'execute-api',
    region: 'eu-west-1',
    credentials: credentials(1),
    sha256,
    applyChecksum: false,
  });
  const signingDate = new Date(headers['x-amz-date'].replace(/(....)(..)(..)T(..)(..)/, '$1-$2-$3T$4:$5:'));
  const expected = await signer.sign(
    {
      method: 'POST',
      path: '/payments',
      body,
      headers: Object.fromEntries(names.map((name) => [name, headers[name]])),
    },
    { signingDate },
  );
  expect(headers.authorization).toBe(expected.headers.authorization);
  expect(names).toContain('idempotency-key');
});

test.each([
  ['https://a1.execute-api.eu-west-1.amazonaws.com', { service: 'execute-api', region: 'eu-west-1' }],
  ['https://a1.lambda-url.us-east-2.on.aws', { service: 'lambda', region: 'us-east-2' }],
  ['https://a1.execute-api.eu-west-1.amazonaws.com.shop.example', undefined],
])('the signing scope of %s', (url, scope) => {
  expect(awsScopeOf(new URL(url))).toEqual(scope);
});
