import { randomUUID } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { ORDER } from '../support/runner.js';
import { eventually, useService } from '../support/service.js';
import { cli } from './run-cli.js';
import { serve } from './scripted-server.js';

const service = useService({ provider: 'sandbox' });

const NEEDS_3DS = { paymentMethod: 'pm_card_authenticationRequired' };
const pay = async (fields) => (await service.api.pay(randomUUID(), { ...ORDER, ...fields })).json;
const act = async ({ providerId }, action) =>
  (await fetch(`${service.api.url}/sandbox/${providerId}/${action}`, { method: 'POST' })).status;
// A list shows the record as it is, while `GET /payments/{id}` may ask the provider.
const recordOf = async ({ providerId }) => (await service.api.get(`/payments?providerId=${providerId}`)).json.data[0];

test.each([
  [NEEDS_3DS, ['pass-authentication'], { status: 'succeeded', amountCaptured: 1999 }],
  [NEEDS_3DS, ['fail-authentication'], { status: 'failed' }],
  [{ ...NEEDS_3DS, captureMethod: 'manual' }, ['pass-authentication'], { status: 'authorized', amountCaptured: 0 }],
  [{ captureMethod: 'manual' }, ['expire-authorization'], { status: 'canceled' }],
  [{}, ['open-dispute'], { disputes: [{ status: 'needs_response', amount: 1999 }] }],
  [{}, ['open-dispute', 'lose-dispute'], { disputes: [{ status: 'lost' }] }],
  [{}, ['open-dispute', 'win-dispute'], { disputes: [{ status: 'won' }] }],
])('a payment with %j, after %j, is recorded at once as %j', async (fields, actions, expected) => {
  const payment = await pay(fields);
  for (const action of actions) expect(await act(payment, action)).toBe(200);
  expect(await recordOf(payment)).toMatchObject(expected);
});

test.each(['automatic', 'manual'])('the test card is disputed once its %s capture is made', async (captureMethod) => {
  const payment = await pay({ paymentMethod: 'pm_card_createDispute', captureMethod });
  if (captureMethod === 'manual') await service.api.capture(payment.id, {});
  expect(await act(payment, 'win-dispute')).toBe(200);
  expect(await recordOf(payment)).toMatchObject({ disputes: [{ status: 'won', amount: 1999 }] });
});

test("the movements so far agree with the sandbox's ledger", async () => {
  const { id } = await pay({ captureMethod: 'manual', currency: 'eur' });
  await service.api.capture(id, { amount: 1500 });
  await service.api.refund(id, { amount: 200 });
  const { code, stdout } = await cli(['verify', '--from', '2020-01'], service.database.environment);
  expect([code, stdout]).toEqual([0, expect.stringMatching(/EUR +here .* 13.00\nEUR +provider .* 13.00\n/)]);
});

test('an action that does not fit changes nothing', async () => {
  const payment = await pay();
  for (const action of ['fail-authentication', 'expire-authorization', 'lose-dispute']) {
    expect(await act(payment, action)).toBe(409);
  }
  expect([await act(payment, 'constructor'), await act({ providerId: payment.id }, 'open-dispute')]).toEqual([
    404, 404,
  ]);
  expect(await recordOf(payment)).toEqual(payment);
});

test('events reach EVENTS_URL, a rejected one comes again without holding up others, and a restart goes on', async () => {
  const reference = '注文 "<1>" \\';
  let isBroken = true;
  const taken = [];
  const receiver = await serve(({ body }) => {
    const event = JSON.parse(body);
    if (isBroken && event.detail.type === 'payment.requires_action') return [500];
    if (event.detail.reference === reference) taken.push(event);
    return [204, ''];
  });
  const types = () => taken.map(({ detail }) => detail.type);
  const start = () => service.startRunner({ EVENTS_URL: receiver.url });
  const first = await start();

  const payment = await pay({ ...NEEDS_3DS, reference });
  await act(payment, 'pass-authentication');
  await eventually(types).toEqual(['payment.succeeded']);
  expect(taken[0]).toMatchObject({
    version: '0',
    source: 'idempotent-payments',
    'detail-type': 'State change',
    detail: { eventId: `${payment.id}_v2`, amountCaptured: '1999' },
  });
  isBroken = false;
  await eventually(types).toEqual(['payment.succeeded', 'payment.requires_action']);

  const savedPosition = async () =>
    (await service.database.items('idempotent-payments-payments')).find(({ sk }) => sk.startsWith('events#'));
  await eventually(savedPosition).toBeDefined();
  await first.stop('SIGKILL');
  await act(payment, 'open-dispute');
  const second = await start();
  onTestFinished(() => second.stop());
  await eventually(types).toEqual(['payment.succeeded', 'payment.requires_action', 'dispute.needs_response']);
});

test('a fraction of a krona is refused, as at Stripe', async () => {
  expect((await pay({ amount: 1999, currency: 'isk', amountUnit: 'stripe' })).detail).toContain('multiple of 100');
});
