import { randomUUID } from 'node:crypto';
import { request } from 'node:http';
import { describe, expect, test } from 'vitest';
import { faultsAgainst } from '../support/openapi.js';
import { ORDER } from '../support/runner.js';
import { CREATE, eventually, useService } from '../support/service.js';

const service = useService();
// Background work is left out: the reconciler's, and the runner's own reads of the table, which name no function.
const isBackground = (proxy, name) => name === 'reconcile' || (proxy === service.storeFaults && name === undefined);
const operations = (proxy) =>
  proxy.calls.filter(({ headers }) => !isBackground(proxy, headers['x-function'])).map(({ operation }) => operation);
const pay = (fields, options) => service.api.pay(undefined, { ...ORDER, ...fields }, options);

test('a payment takes 3 DynamoDB calls and 2 to the provider, and its replay 1 and none', async () => {
  service.storeFaults.calls.length = 0;
  const key = randomUUID();
  const body = { ...ORDER, currency: 'USD', customer: 'cus_1', description: 'Beans', metadata: { order: '7' } };
  const first = await service.api.pay(key, body);
  const [intent] = service.ledger.intents;
  expect(first.json).toEqual({
    ...body,
    id: expect.stringMatching(/^pay_/),
    currency: 'usd',
    status: 'succeeded',
    ...{ reference: null, amountCaptured: 1999, amountRefunded: 0, captureMethod: 'automatic' },
    ...{ succeededAt: expect.stringMatching(/Z$/), receiptEmail: null, disputes: [] },
    livemode: false,
    createdAt: expect.stringMatching(/^\d{4}-.*Z$/),
    providerId: intent.id,
    decline: null,
  });
  expect([first.status, first.replayed, first.headers.get('location')]).toEqual([
    201,
    false,
    `/payments/${first.json.id}`,
  ]);
  expect(operations(service.storeFaults)).toEqual(['PutItem', 'TransactWriteItems', 'TransactWriteItems']);
  expect(operations(service.stripeFaults)).toEqual([CREATE, `${CREATE}/${intent.id}/confirm`]);

  service.storeFaults.calls.length = 0;
  service.stripeFaults.calls.length = 0;
  const replay = await service.api.pay(key, body);
  expect([replay.status, replay.replayed, replay.text]).toEqual([201, true, first.text]);
  expect(replay.headers.get('location')).toBe(first.headers.get('location'));
  expect([operations(service.storeFaults), operations(service.stripeFaults)]).toEqual([['PutItem'], []]);
  expect(service.ledger.charges).toMatchObject([{ amount: 1999, currency: 'usd', customer: 'cus_1' }]);
  expect((await service.api.get(first.headers.get('location'))).text).toBe(first.text);
});

test('a decline is a stored 402 that names a failed payment', async () => {
  const [key, body] = [randomUUID(), { ...ORDER, paymentMethod: 'pm_card_visa_chargeDeclinedInsufficientFunds' }];
  const { status, json, text } = await service.api.pay(key, body);
  expect([status, json]).toMatchObject([
    402,
    { code: 'payment_declined', declineCode: 'insufficient_funds', retryable: false },
  ]);
  expect(await service.api.pay(key, body)).toMatchObject({ text, replayed: true });
  expect((await service.api.get(`/payments/${json.paymentId}`)).json).toMatchObject({
    status: 'failed',
    paymentMethod: body.paymentMethod,
    decline: { code: 'insufficient_funds' },
  });
});

test('a client secret is only in the payment that needs it: not in lists, key lookups or logs', async () => {
  const [key, tenant] = [randomUUID(), randomUUID()];
  const { json } = await service.api.pay(
    key,
    { ...ORDER, paymentMethod: 'pm_card_authenticationRequired', description: 'private-words' },
    { tenant },
  );
  expect(json).toMatchObject({
    status: 'requires_action',
    nextAction: { clientSecret: expect.stringContaining('s3cr3t') },
  });
  const list = await service.api.get('/payments', { tenant });
  const lookup = await service.api.get('/idempotency-key', { key, tenant });
  expect([list.json.data[0].id, lookup.json.payment.id]).toEqual([json.id, json.id]);
  expect(list.text + lookup.text).not.toContain('s3cr3t');
  await eventually(() => service.api.logs().find(({ id }) => id === json.id)).toMatchObject({
    requestId: expect.any(String),
    status: 201,
  });
  expect(service.api.output).not.toMatch(new RegExp(`s3cr3t|private-words|${key}|${tenant}|sk_test`));
  expect(JSON.stringify(service.stripeFaults.calls)).not.toMatch(new RegExp(`${key}|${tenant}`));
});

test("two tenants use one key and never see each other's payments", async () => {
  const key = randomUUID();
  const [ann, bob] = await Promise.all(['ann', 'bob'].map((tenant) => service.api.pay(key, ORDER, { tenant })));
  expect([ann.status, bob.status, ann.json.providerId === bob.json.providerId]).toEqual([201, 201, false]);
  const path = `/payments/${ann.json.id}`;
  const asBob = [
    service.api.get(path, { tenant: 'bob' }),
    service.api.get(`${path}/refunds`, { tenant: 'bob' }),
    service.api.refund(ann.json.id, {}, undefined, { tenant: 'bob' }),
  ];
  expect((await Promise.all(asBob)).map(({ json }) => json.code)).toEqual(Array(3).fill('payment_not_found'));
  expect((await service.api.get('/payments', { tenant: 'bob' })).json.data).toEqual([bob.json]);
  expect((await service.api.get('/idempotency-key', { key, tenant: 'eve' })).status).toBe(404);
});

test('sandbox, test and live data never mix', async () => {
  const [key, tenant] = [randomUUID(), randomUUID()];
  const inTest = await service.api.pay(key, ORDER, { tenant });
  const sandbox = await service.startRunner({ STRIPE_SECRET_KEY: '' });
  const live = await service.startRunner({ STRIPE_SECRET_KEY: 'sk_live_dummy' });
  expect(await sandbox.pay(key, ORDER, { tenant })).toMatchObject({ status: 201, replayed: false });
  // The test server refuses the live key, and nothing falls back to the sandbox.
  expect((await live.pay(key, ORDER, { tenant })).status).toBe(503);
  for (const other of [sandbox, live])
    expect((await other.get(`/payments/${inTest.json.id}`, { tenant })).status).toBe(404);
  service.storeFaults.calls.length = 0;
});

describe('lists', () => {
  test('pages run newest first with no gap, even where 100 payments pass the 1 MB of one query', async () => {
    const tenant = randomUUID();
    const metadata = Object.fromEntries(Array.from({ length: 47 }, (_, index) => [`name${index}`, '語'.repeat(400)]));
    const ids = [];
    for (let count = 0; count < 23; count++) ids.unshift((await pay({ metadata }, { tenant })).json.id);
    const page = async (query) => (await service.api.get(`/payments?${query}`, { tenant })).json;
    expect((await page('limit=&cursor=')).data).toHaveLength(10);
    const first = await page('limit=21');
    const second = await page(`limit=2&cursor=${first.nextCursor}`);
    expect([[...first.data, ...second.data].map(({ id }) => id), second.nextCursor]).toEqual([ids, null]);
  });

  test.each(['limit=0', 'limit=101', 'limit=1.5', 'limit=1&limit=2', 'cursor=abc', 'starting_after=x'])(
    '%s is refused by name',
    async (query) => {
      const { json } = await service.api.get(`/payments?${query}`);
      expect([json.code, json.detail.includes(query.split('=')[0])]).toEqual(['invalid_request', true]);
    },
  );
});

describe('bad input', () => {
  const names = (count) => Object.fromEntries(Array.from({ length: count }, (_, index) => [index, 'x']));

  test.each([
    ...[10.5, '100', 0, -1, 1e12, null, undefined].map((amount) => [{ amount }, 'amount']),
    [{ currency: 'xyz' }, 'currency'],
    [{ currency: 840 }, 'currency'],
    [{ paymentMethod: '' }, 'paymentMethod'],
    [{ Amount: 1 }, '"Amount": is not a field'],
    [{ constructor: 1 }, '"constructor": is not a field'],
    [{ description: 'x'.repeat(1001) }, 'description'],
    [{ description: 'cut \ud83d' }, 'description'],
    [{ metadata: ['a'] }, 'metadata'],
    [{ metadata: { a: 1 } }, '"a" must be a string'],
    [{ metadata: { 'a[b]': 'x' } }, 'square brackets'],
    [{ metadata: { ['n'.repeat(41)]: 'x' } }, '40 characters'],
    [{ metadata: { a: 'x'.repeat(501) } }, '500 characters'],
    [{ metadata: names(48) }, '47 names'],
    [{ metadata: { Idempotent_Payments_tenant: 'x' } }, 'reserved'],
  ])('%j is a 400 that names the field', async (fields, cause) => {
    const { status, json } = await pay(fields);
    expect([status, json.code, service.stripeFaults.calls]).toEqual([400, 'invalid_request', []]);
    expect(json.detail).toContain(cause);
  });

  test.each([
    ['', 'not valid JSON'],
    ['{"amount": 1999,}', 'not valid JSON'],
    ['[]', 'JSON object'],
    ['null', 'JSON object'],
    ['{"amount":1999,"amount":50,"currency":"usd","paymentMethod":"pm_card_visa"}', "Duplicate key 'amount'"],
    ['{"amount":1999.0000000000000001,"currency":"usd","paymentMethod":"pm_card_visa"}', 'amount'],
    ['{"amount":1999,"currency":"usd","paymentMethod":"pm_card_visa","__proto__":{}}', '"__proto__": is not a field'],
    [Buffer.from(`\ufeff${JSON.stringify(ORDER)}`, 'utf16le'), 'UTF-8'],
  ])('the body %j is a stored 400', async (body, cause) => {
    const key = randomUUID();
    const { json, text } = await service.api.pay(key, body);
    expect([json.code, json.detail]).toEqual(['invalid_request', expect.stringContaining(cause)]);
    expect(await service.api.pay(key, body)).toMatchObject({ text, replayed: true });
  });

  test.each([
    [{ amount: 1 }, 'amount: Amount must be at least'],
    [{ paymentMethod: 'pm_unknown' }, 'paymentMethod: No such'],
  ])("the provider's refusal of %j is a 400 that names our field", async (fields, detail) => {
    expect((await pay(fields)).json).toMatchObject({
      code: 'invalid_request',
      detail: expect.stringContaining(detail),
    });
  });

  test.each([
    ['over 64 KiB', JSON.stringify(ORDER).padEnd(65_537), 'application/json', 413],
    ['of 7 MB', ' '.repeat(7e6), 'application/json', 413],
    ['nested 33 deep', `${'['.repeat(33)}${']'.repeat(33)}`, 'application/json', 413],
    ['nested past the stack', '['.repeat(60_000), 'application/json', 413],
    ['that is a form', 'amount=1', 'application/x-www-form-urlencoded', 415],
  ])('a body %s is refused before the key is taken', async (_name, body, type, status) => {
    const key = randomUUID();
    expect((await service.api.pay(key, body, { headers: { 'content-type': type } })).status).toBe(status);
    expect(operations(service.storeFaults)).toEqual([]);
    expect((await service.api.pay(key, JSON.stringify(ORDER).padEnd(65_536))).status).toBe(201);
  });

  test('a key that is missing or sent twice is a 400', async () => {
    expect((await service.api.send('POST', '/payments', { body: ORDER })).json.code).toBe('idempotency_key_missing');
    const headers = { 'content-type': 'application/json', 'idempotency-key': ['a', 'a'] };
    const response = await new Promise((resolve) =>
      request(`${service.api.url}/payments`, { method: 'POST', headers }, resolve).end('{}'),
    );
    expect(Buffer.concat(await response.toArray()).toString()).toContain('idempotency_key_invalid');
  });
});

test("users' text comes back as it went, at every limit, through a BOM and CRLF", async () => {
  const metadata = {
    constructor: '<b>&=%20+',
    toString: '"\n',
    '注文 №': '💳'.repeat(500),
    ...Object.fromEntries(Array.from({ length: 44 }, (_, index) => [index, 'x'])),
  };
  const body = { ...ORDER, amount: 999_999_999_999, customer: null, description: '💳'.repeat(1000), metadata };
  expect(faultsAgainst(['components', 'schemas', 'NewPayment'], body)).toEqual([]);
  const text = `\ufeff${JSON.stringify(body, undefined, 2).replaceAll('\n', '\r\n')}`;
  const { json } = await pay({}, { body: text, headers: { 'content-type': 'Application/JSON; charset=UTF-8' } });
  expect((await service.api.get(`/payments/${json.id}`)).json).toMatchObject(body);
  expect(Object.keys(service.ledger.byId.get(json.providerId).metadata)).toHaveLength(50);
});

test('one key on another query or route is a 422', async () => {
  const key = randomUUID();
  const { json } = await service.api.pay(key);
  expect((await service.api.send('POST', '/payments?a=1', { key, body: ORDER })).status).toBe(422);
  expect((await service.api.refund(json.id, ORDER, key)).status).toBe(422);
});

test('after the TTL the key is a new request', async () => {
  const brief = await service.startRunner({ IDEMPOTENCY_TTL_SECONDS: '1' });
  const key = randomUUID();
  const first = await brief.pay(key);
  await eventually(async () => (await brief.pay(key)).json.providerId).not.toBe(first.json.providerId);
});

test('the OpenAPI document is served', async () => {
  expect((await service.api.get('/openapi.json')).json).toMatchObject({
    openapi: '3.1.0',
    paths: { '/payments': { post: {} } },
  });
});
