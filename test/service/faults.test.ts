import { randomUUID } from 'node:crypto';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { gate } from '../support/library.js';
import { ORDER } from '../support/runner.js';
import { CHARGE, CREATE, eventually, useService } from '../support/service.js';
import { stripeError } from '../support/stripe-model.js';

const service = useService();
const COMMIT = ({ body }) => body.includes('payment.succeeded');

let hasty;
beforeAll(async () => {
  hasty = await service.startRunner({ FUNCTION_TIMEOUT_SECONDS: '2' });
});

let key;
beforeEach(() => {
  key = randomUUID();
});
const pay = (api = service.api, fields = {}) => api.pay(key, { ...ORDER, description: key, ...fields });
const ours = (all) => all.filter(({ description }) => description === key);
const lookUp = async () => (await service.api.get('/idempotency-key', { key })).json;
const metrics = (api, name) => api.logs().filter((line) => line[name] > 0).length;

/** The ledger has one charge for this key, our table one record of it, and every resend gives that. */
async function expectPaidOnce(response) {
  expect(response.status, response.text).toBe(201);
  expect(ours(service.ledger.charges)).toMatchObject([{ id: response.json.providerId }]);
  expect(ours(await service.records())).toMatchObject([{ id: response.json.id, version: 1 }]);
  expect(await pay()).toMatchObject({ text: response.text, replayed: true });
}

test('while A runs, duplicates get 409 and another amount 422; then the first amount gets its response', async () => {
  const held = service.stripeFaults.inject('holdReply', { on: CHARGE });
  const first = pay();
  await held.hit;
  const refused = await Promise.all([pay(), pay(), pay(service.api, { amount: 2000 })]);
  expect(refused.map(({ status }) => status)).toEqual([409, 409, 422]);
  expect(await lookUp()).toMatchObject({
    state: 'running',
    request: 'POST /payments',
    payment: { status: 'unresolved' },
    responseStatus: null,
  });
  held.release();
  await expectPaidOnce(await first);
  expect(await lookUp()).toMatchObject({
    state: 'completed',
    attempts: 1,
    responseStatus: 201,
    payment: (await first).json,
  });
  await eventually(() =>
    ['KeyInUse', 'KeyReused', 'New', 'Replayed'].map((name) => metrics(service.api, name)),
  ).toEqual([2, 1, 1, 1]);
});

describe.each([
  ['the acquire', 'storeFaults', 'PutItem'],
  ['the create', 'stripeFaults', CREATE],
  ['the record', 'storeFaults', ({ body }) => body.includes('"unresolved"')],
  ['the confirm', 'stripeFaults', CHARGE],
  ['the commit', 'storeFaults', COMMIT],
])('%s', (_name, proxy, on) => {
  test.each([
    ['before', 'hold'],
    ['after', 'holdReply'],
  ])('killed %s it, then retried, then the held call goes on', async (_when, kind) => {
    const victim = await service.startRunner();
    const fault = service[proxy].inject(kind, { on });
    const lost = pay(victim).catch(() => 'connection lost');
    await fault.hit;
    await victim.stop('SIGKILL');
    expect(await lost).toBe('connection lost');
    expect((await lookUp()).state === 'completed').toBe(ours(await service.records())[0]?.status === 'succeeded');

    await service.endLeases();
    const response = await pay();
    fault.release();
    await expectPaidOnce(response);
  });

  test('its reply is lost once, and the caller never knows', async () => {
    const fault = service[proxy].inject('loseReply', { on });
    const response = await pay();
    await fault.hit;
    expect(response.replayed).toBe(false);
    await expectPaidOnce(response);
  });

  test('it is down: 503, and the retry charges once', async () => {
    const fault = service[proxy].inject('down', { on });
    const failed = await pay();
    expect([failed.status, failed.json.retryable, failed.headers.get('retry-after')]).toEqual([503, true, '1']);
    expect(ours(service.ledger.charges)).toHaveLength(on === COMMIT ? 1 : 0);
    fault.release();
    await expectPaidOnce(await pay());
  });

  test('it hangs: 503 before the function times out', async () => {
    const fault = service[proxy].inject('holdReply', { on });
    // A commit may use the last moments, so on a busy machine the timeout can come before the response.
    expect(on === COMMIT ? [503, 500] : [503]).toContain((await pay(hasty)).status);
    fault.release();
    await service.endLeases();
    await expectPaidOnce(await pay());
  });
});

test('the acquire and the commit each meet conflicts', async () => {
  for (const on of ['PutItem', 'TransactWriteItems']) service.storeFaults.inject('conflict', { on, times: 3 });
  await expectPaidOnce(await pay());
});

test('the charge succeeds and every save fails: 503, and the retry makes no second charge', async () => {
  service.storeFaults.inject('down', { skip: 2 });
  expect((await pay()).json.code).toBe('store_unavailable');
  service.storeFaults.heal();
  expect((await pay(service.api, { amount: 2000 })).status).toBe(422);
  await service.endLeases();
  await expectPaidOnce(await pay());
});

test.each([
  ['create', 'holdReply', CREATE],
  ['confirm', 'holdReply', CHARGE],
  ['confirm', 'hold', CHARGE],
])('A is paused at its %s (%s) past its lease, B finishes, and A changes nothing', async (_call, kind, on) => {
  const held = service.stripeFaults.inject(kind, { on });
  const late = pay();
  await held.hit;
  await service.endLeases();
  const second = await pay();
  if (kind === 'hold') service.ledger.earlyErrors.push(stripeError(429, { message: 'Slow down.' }));
  const before = [await service.keys(), metrics(service.api, 'LostLeases')];
  held.release();
  expect((await late).status).toBe(409);
  expect(await service.keys()).toEqual(before[0]);
  await eventually(() => metrics(service.api, 'LostLeases')).toBe(before[1] + 1);
  await expectPaidOnce(second);
});

test('killed just after the acquire: the key is in use until the lease really ends, and then one of 20 retries runs', async () => {
  const victim = await service.startRunner({ FUNCTION_TIMEOUT_SECONDS: '2' });
  const fault = service.storeFaults.inject('holdReply', { on: 'PutItem' });
  pay(victim).catch(() => {});
  await fault.hit;
  await victim.stop('SIGKILL');
  expect((await pay()).status).toBe(409);
  await eventually(async () => (await lookUp()).state).toBe('interrupted');
  const responses = await Promise.all(Array.from({ length: 20 }, () => pay()));
  expect(responses.filter(({ status, replayed }) => status !== 409 && !replayed)).toHaveLength(1);
  expect(service.stripeFaults.calls).toHaveLength(2);
  await expectPaidOnce(await pay());
});

test('200 duplicates at once across three processes make one charge', async () => {
  const runners = [service.api, await service.startRunner(), await service.startRunner()];
  const responses = await Promise.all(Array.from({ length: 200 }, (_, index) => pay(runners[index % 3])));
  expect(responses.filter(({ status }) => status !== 201 && status !== 409)).toEqual([]);
  const paid = responses.filter(({ status }) => status === 201);
  expect([new Set(paid.map(({ text }) => text)).size, service.stripeFaults.calls.length]).toEqual([1, 2]);
  await expectPaidOnce(paid[0]);
});

describe("Stripe's own behaviour", () => {
  const loseTheReply = async () => {
    const fault = service.stripeFaults.inject('loseReply', { on: CHARGE, times: 2 });
    expect((await pay()).json.code).toBe('provider_unavailable');
    fault.release();
  };

  test.each([401, 403, 429])('its %i is our 503, and is not stored', async (status) => {
    const rejections = metrics(service.api, 'RejectedCredentials');
    service.ledger.earlyErrors.push(stripeError(status, { message: 'No.' }));
    expect((await pay()).status).toBe(503);
    await expectPaidOnce(await pay());
    await eventually(() => metrics(service.api, 'RejectedCredentials')).toBe(rejections + (status === 429 ? 0 : 1));
  });

  test('a retry while Stripe is still working gets 503, then the charge', async () => {
    const working = gate();
    service.stripe.gate = working.pass();
    const first = pay();
    await eventually(() => service.stripeFaults.calls.length).toBe(2);
    await service.endLeases();
    service.stripe.gate = undefined;
    expect((await pay()).status).toBe(503);
    working.open();
    await first;
    await expectPaidOnce(await pay());
  });

  test('when a deploy has changed the parameters, the confirm takes the next key', async () => {
    service.ledger.serverErrors.push('instead');
    await loseTheReply();
    for (const entry of service.ledger.keys.values()) entry.parameters += '&as=before';
    await expectPaidOnce(await pay());
  });

  test('a 400 that comes before the idempotency layer is no verdict on a send whose reply was lost', async () => {
    const lost = service.stripeFaults.inject('loseReply', { on: CHARGE });
    lost.hit.then(() => service.ledger.earlyErrors.push(stripeError(400, { message: 'It was already used.' })));
    await expectPaidOnce(await pay());
  });
});
