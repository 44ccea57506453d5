import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { CHARGE, signatureOf, WEBHOOK_SECRET } from '../support/service.js';
import { eventAbout, thinEventAbout } from '../support/stripe-model.js';

const service = useDeployment();
const paid = async (paymentMethod = 'pm_card_visa', key) =>
  (await service.api.pay(key, { ...ORDER, paymentMethod })).json;
const now = async ({ id }) => (await service.api.get(`/payments/${id}`)).json;
const become = ({ providerId }, status) => service.api.notify(service.ledger.setStatus(providerId, status));

test('only a fresh signature of these very bytes gets in', async () => {
  const payment = await paid('pm_bank_processing');
  const payload = eventAbout(service.ledger.setStatus(payment.providerId, 'succeeded')).replace('{', '{ "é": 1,\n');
  const stale = signatureOf(payload, { timestamp: Math.floor(Date.now() / 1000) - 301 });
  for (const signature of [
    '',
    'garbage',
    signatureOf(payload, { secret: 'whsec_other' }),
    signatureOf(`${payload} `),
    stale,
  ]) {
    expect((await service.api.webhook(payload, signature)).json.code).toBe('webhook_signature_invalid');
  }
  expect([(await now(payment)).status, service.api.total('RefusedWebhooks')]).toEqual(['processing', 4]);
  expect((await service.api.webhook(payload)).status).toBe(200);
  expect((await now(payment)).status).toBe('succeeded');
});

test('with no secret every webhook is refused', async () => {
  const api = service.deploy({ webhookSecret: undefined });
  expect((await api.webhook('{}', signatureOf('{}', { secret: ' ' }))).json.code).toBe('webhook_not_configured');
});

test('stale and repeated events change nothing, and a replay stays a snapshot', async () => {
  const key = randomUUID();
  const payment = await paid('pm_card_authenticationRequired', key);
  const stale = eventAbout(service.ledger.byId.get(payment.providerId));
  await become(payment, 'requires_payment_method');
  await service.api.webhook(stale);
  expect(await now(payment)).toMatchObject({
    status: 'failed',
    decline: { code: 'payment_intent_authentication_failure' },
  });
  await Promise.all([become(payment, 'succeeded'), become(payment, 'succeeded'), service.api.webhook(stale)]);
  expect(await now(payment)).toEqual({
    ...payment,
    status: 'succeeded',
    amountCaptured: payment.amount,
    succeededAt: expect.any(String),
    nextAction: undefined,
  });
  expect((await service.records()).find(({ id }) => id === payment.id).version).toBe(3);
  expect(await paid('pm_card_authenticationRequired', key)).toEqual(payment);
});

test('an event that gets there before the commit leaves the caller a true response and one record', async () => {
  const held = service.stripeFaults.inject('holdReply', { on: CHARGE });
  const response = paid('pm_bank_processing');
  await held.hit;
  const { id: providerId } = service.ledger.intents.at(-1);
  await become({ providerId }, 'succeeded');
  held.release();
  expect(await response).toMatchObject({ status: 'succeeded', providerId });
  expect((await service.records()).filter((record) => record.providerId === providerId)).toMatchObject([
    { version: 1 },
  ]);
});

test.each(['failed', 'canceled'])(
  'a refund that is later %s lowers amountRefunded, and frees its reference',
  async (status) => {
    const [payment, body] = [await paid('pm_card_pendingRefund'), { amount: 500, reference: 'return-1' }];
    const { json: refund } = await service.api.refund(payment.id, body);
    expect([refund.status, (await now(payment)).amountRefunded]).toEqual(['pending', 500]);
    await become(refund, status);
    expect((await now(payment)).amountRefunded).toBe(0);
    expect((await service.api.get(`/payments/${payment.id}/refunds`)).json.data).toMatchObject([{ status }]);
    expect([(await service.api.refund(payment.id, body)).status, (await now(payment)).amountRefunded]).toEqual([
      201, 500,
    ]);
  },
);

test('refunding again after a failure that we have not heard of never shows more than the payment', async () => {
  const payment = await paid();
  service.ledger.setStatus((await service.api.refund(payment.id)).json.providerId, 'failed');
  expect((await service.api.refund(payment.id)).status).toBe(201);
  expect((await now(payment)).amountRefunded).toBe(payment.amount);
});

test("the dashboard's refunds count, once, by either event", async () => {
  const payment = await paid();
  const refund = service.ledger.addRefund(service.ledger.byId.get(payment.providerId), { amount: 400 });
  await service.api.webhook(
    JSON.stringify({ id: 'evt_1', type: 'charge.refunded', data: { object: { payment_intent: payment.providerId } } }),
  );
  expect((await now(payment)).amountRefunded).toBe(400);
  await service.api.notify(refund);
  expect((await service.api.get(`/payments/${payment.id}/refunds`)).json.data).toMatchObject([
    { providerId: refund.id, amount: 400 },
  ]);
});

test("other systems' objects, unknown objects and other events are accepted and ignored", async () => {
  const { metadata } = service.ledger.byId.get((await paid()).providerId);
  const before = await service.records();
  const foreign = service.ledger.addIntent({});
  const objects = [foreign, service.ledger.addRefund(foreign, { amount: 1 }), { ...foreign, id: 'pi_unknown' }];
  objects.push(service.ledger.addIntent({ metadata: { ...metadata, idempotent_payments_deployment: 'another' } }));
  for (const object of objects) expect((await service.api.notify(object)).status).toBe(200);
  expect(
    (await service.api.webhook(JSON.stringify({ id: 'evt_2', type: 'customer.created', data: { object: {} } }))).status,
  ).toBe(200);
  expect(await service.records()).toEqual(before);
});

test('while Stripe or the store is down the response is 503, so that Stripe sends it again', async () => {
  const payment = await paid('pm_bank_processing');
  for (const proxy of [service.stripeFaults, service.storeFaults]) {
    const fault = proxy.inject('down');
    expect((await become(payment, 'requires_payment_method')).status).toBe(503);
    fault.release();
  }
});

test('a payment that succeeds at once costs two Stripe requests in all, whichever events come, and whenever', async () => {
  const held = service.stripeFaults.inject('holdReply', { on: CHARGE });
  const response = paid();
  await held.hit;
  const intent = service.ledger.intents.at(-1);
  await service.api.notify(intent);
  held.release();
  await response;
  const foreign = service.ledger.addIntent({});
  const events = [
    ...[intent, foreign, service.ledger.addRefund(foreign, { amount: 1 }), service.ledger.addDispute(foreign)].map(
      (object) => eventAbout(object),
    ),
    thinEventAbout(intent),
    thinEventAbout(foreign),
    thinEventAbout(foreign, undefined, { id: 'req_1', idempotency_key: 'their-key' }),
  ];
  for (const event of events) expect((await service.api.webhook(event)).status).toBe(200);
  expect(service.stripeFaults.calls).toHaveLength(2);
});

test('thin events record a change, a lost charge, a refund and a dispute, under a secret of their own', async () => {
  const api = service.deploy({ webhookSecret: `${WEBHOOK_SECRET},whsec_thin` });
  async function notify(object) {
    const event = thinEventAbout(object);
    expect((await api.webhook(event, signatureOf(event, { secret: 'whsec_thin' }))).status).toBe(200);
  }
  const payment = await paid('pm_bank_processing');
  const intent = service.ledger.setStatus(payment.providerId, 'succeeded');
  for (const object of [intent, service.ledger.addRefund(intent, { amount: 400 }), service.ledger.addDispute(intent)])
    await notify(object);
  expect(await now(payment)).toMatchObject({
    status: 'succeeded',
    amountRefunded: 400,
    disputes: [{ status: 'needs_response' }],
  });

  service.stripeFaults.inject('loseReply', { on: CHARGE, times: 2 });
  const { paymentId: id } = await paid();
  await notify(service.ledger.intents.at(-1));
  expect((await now({ id })).status).toBe('succeeded');
});

test.each(['webhook', 'reconciler'])(
  'a dispute and its loss are recorded by the %s, and stale news changes nothing',
  async (way) => {
    const payment = await paid();
    const dispute = service.ledger.addDispute(service.ledger.byId.get(payment.providerId));
    const stale = eventAbout(dispute);
    const learn = () => (way === 'webhook' ? service.api.notify(dispute) : service.api.reconcile());
    await learn();
    expect((await now(payment)).disputes).toEqual([
      { id: dispute.id, status: 'needs_response', amount: 1999, reason: 'fraudulent' },
    ]);
    // Out of the scans' reach, so that only its check can find it.
    service.ledger.setStatus(dispute.id, 'lost', { created: 1 });
    service.pass(MINUTE);
    await learn();
    await service.api.webhook(stale);
    expect((await service.records()).find(({ id }) => id === payment.id)).toMatchObject({
      ...{ version: 3, event: 'dispute.lost', eventDispute: dispute.id },
      disputes: [{ status: 'lost' }],
    });
  },
);

test.each(['webhook', 'reconciler'])(
  'after its labels are cleared, the %s still counts each refund of a payment once',
  async (way) => {
    const payment = await paid();
    const { json: own } = await service.api.refund(payment.id, { amount: 100 });
    const [intent, refund] = [payment, own].map(({ providerId }) =>
      Object.assign(service.ledger.byId.get(providerId), { metadata: {} }),
    );
    const objects = [refund, service.ledger.addRefund(intent, { amount: 400 })];
    await (way === 'webhook' ? Promise.all(objects.map(service.api.notify)) : service.api.reconcile());
    expect((await now(payment)).amountRefunded).toBe(500);
  },
);

// Last, because the reconciler would check each of these refunds.
test('one charge.refunded on a payment with 40 refunds reads them once', async () => {
  const { providerId } = (await service.api.pay(undefined, { ...ORDER, amount: 1000 })).json;
  for (let count = 0; count < 40; count++) service.ledger.addRefund(service.ledger.byId.get(providerId), { amount: 1 });
  const event = JSON.stringify({
    id: 'evt_3',
    type: 'charge.refunded',
    data: { object: { payment_intent: providerId } },
  });
  service.storeFaults.calls.length = 0;
  expect((await service.api.webhook(event)).status).toBe(200);
  expect(
    service.storeFaults.calls.filter(({ operation, body }) => operation === 'Query' && body.includes('#pay_')),
  ).toHaveLength(1);
  expect((await service.records()).find((record) => record.providerId === providerId).amountRefunded).toBe(40);
});
