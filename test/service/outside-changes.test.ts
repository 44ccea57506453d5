import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { stripeError } from '../support/stripe-model.js';

// A payment of 1000 changes at Stripe or in our table, and the request or event at hand does not know that yet.
const service = useDeployment();
const pay = async (fields) => (await service.api.pay(undefined, { ...ORDER, amount: 1000, ...fields })).json;
const now = async ({ id }) => (await service.api.get(`/payments/${id}`)).json;
const refundsOf = async ({ id }) => (await service.api.get(`/payments/${id}/refunds`)).json.data;
const intentOf = ({ providerId }) => service.ledger.byId.get(providerId);
const redact = ({ id }) => service.api.send('POST', `/payments/${id}/redact`, { key: randomUUID() });

describe("the dashboard's refund", () => {
  test('that cannot fit finds the refunds that have failed unheard, and leaves the others', async () => {
    const payment = await pay();
    for (const amount of [100, 200, 300, 400]) await service.api.refund(payment.id, { amount });
    for (const index of [1, 2]) service.ledger.setStatus(intentOf(payment).refunds[index].id, 'failed');
    await service.api.notify(service.ledger.addRefund(intentOf(payment), { amount: 500 }));
    const failed = (await refundsOf(payment)).filter(({ status }) => status === 'failed').map(({ amount }) => amount);
    expect([(await now(payment)).amountRefunded, failed.sort()]).toEqual([1000, [200, 300]]);
  });

  test('that we have not heard of leaves less for a refund of everything', async () => {
    const payment = await pay();
    service.ledger.addRefund(intentOf(payment), { amount: 300 });
    const { json } = await service.api.refund(payment.id, { reason: 'duplicate' });
    expect([json.amount, intentOf(payment).refunds.at(-1)]).toMatchObject([700, { amount: 700, reason: 'duplicate' }]);
  });

  test('of just the amount that a capture released is a refund all the same', async () => {
    const payment = await pay({ captureMethod: 'manual' });
    await service.api.capture(payment.id, { amount: 600 });
    await service.api.notify(service.ledger.addRefund(intentOf(payment), { amount: 400 }));
    expect((await now(payment)).amountRefunded).toBe(400);
  });

  test("with labels copied from another payment's refund takes neither its id nor its reference", async () => {
    const [first, second] = [await pay(), await pay()];
    const { json: original } = await service.api.refund(first.id, { amount: 100, reference: 'return-1' });
    const { metadata } = intentOf(first).refunds[0];
    await service.api.notify(service.ledger.addRefund(intentOf(second), { amount: 200, metadata }));
    expect(await refundsOf(second)).toMatchObject([
      { id: expect.not.stringContaining(original.id), amount: 200, reference: null },
    ]);
  });
});

test('a large refund that bounces frees its reference for a smaller one', async () => {
  const [payment, reference] = [await pay(), 'return-1'];
  const { json } = await service.api.refund(payment.id, { amount: 900, reference });
  await service.api.notify(service.ledger.setStatus(json.providerId, 'failed'));
  expect((await service.api.refund(payment.id, { amount: 100, reference })).status).toBe(201);
});

test.each([
  ['capture', { amount: 1000 }, 'succeeded'],
  ['cancel', {}, 'canceled'],
])('a %s whose event arrives before its reply is a 200', async (action, body, status) => {
  const payment = await pay({ captureMethod: 'manual' });
  const held = service.stripeFaults.inject('holdReply');
  const slow = service.api[action](payment.id, body);
  await held.hit;
  await service.api.notify(intentOf(payment));
  held.release();
  expect([await slow, await now(payment)]).toMatchObject([{ status: 200, json: { status } }, { status }]);
});

test.each([
  ['capture', 'manual'],
  ['refund', 'automatic'],
])('a %s that Stripe turns away has no unknown outcome', async (action, captureMethod) => {
  const [payment, key] = [await pay({ captureMethod }), randomUUID()];
  service.ledger.earlyErrors.push(stripeError(401, { message: 'Invalid API Key.' }));
  expect((await service.api[action](payment.id, { amount: 100 }, key)).status).toBe(503);
  const { json } = await service.api[action](payment.id, { amount: 200 }, key);
  expect([json.status, json.outcome]).toEqual([422, undefined]);
});

test('a declined payment that is charged after its order was paid raises the alarm, and leaves the reference', async () => {
  const reference = randomUUID();
  const { paymentId } = await pay({ reference, paymentMethod: 'pm_card_visa_chargeDeclined' });
  const declined = await now({ id: paymentId });
  const paid = await pay({ reference });
  await service.api.notify(service.ledger.setStatus(declined.providerId, 'succeeded'));
  expect(service.api.logs().filter((line) => line.duplicateProviderId)).toMatchObject([
    { id: paid.id, providerId: paid.providerId, duplicateProviderId: declined.providerId },
  ]);
  expect(await pay({ reference })).toMatchObject({ code: 'reference_in_use', paymentId: paid.id });
});

describe('a redaction', () => {
  const versionOf = async ({ id }) => (await service.records()).find((record) => record.id === id).version;

  test('also clears a refund that is made while it runs', async () => {
    const payment = await pay();
    const held = service.storeFaults.inject('holdReply', { on: 'Query' });
    const slow = redact(payment);
    await held.hit;
    await service.api.refund(payment.id, { metadata: { name: 'Ann' } });
    held.release();
    expect([(await slow).status, (await refundsOf(payment)).map(({ metadata }) => metadata)]).toEqual([200, [{}]]);
  });

  test('is one event however often it is asked for, and none for a payment that is unresolved', async () => {
    const paid = await pay();
    service.ledger.serverErrors.push('instead');
    const unresolved = { id: (await pay()).paymentId };
    for (const payment of [paid, paid, unresolved]) expect((await redact(payment)).status).toBe(200);
    expect([await versionOf(paid), await versionOf(unresolved)]).toEqual([2, 0]);
  });
});
