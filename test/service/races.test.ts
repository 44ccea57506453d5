import { randomUUID } from 'node:crypto';
import { expect, test, vi } from 'vitest';
import { MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { stripeError } from '../support/stripe-model.js';

// Two things happen at once, in an order that is rare. Each test holds a call back to get that order.
const service = useDeployment();
const now = async ({ id }) => (await service.api.get(`/payments/${id}`)).json;

test('two refunds of a payment whose success is not recorded yet both count', async () => {
  const { json: payment } = await service.api.pay(undefined, { ...ORDER, paymentMethod: 'pm_bank_processing' });
  service.ledger.setStatus(payment.providerId, 'succeeded');
  const held = service.stripeFaults.inject('holdReply', { on: 'POST /v1/refunds' });
  const slow = service.api.refund(payment.id, { amount: 100 });
  await held.hit;
  await service.api.refund(payment.id, { amount: 400 });
  held.release();
  expect([(await slow).status, (await now(payment)).amountRefunded]).toEqual([201, 500]);
});

test("a cancel does not trust a 429 for one of Stripe's locks, which can come in the middle of a charge", async () => {
  const begin = service.ledger.begin.bind(service.ledger);
  vi.spyOn(service.ledger, 'begin')
    .mockImplementationOnce(begin)
    .mockImplementationOnce((request) => {
      begin(request)();
      return () => stripeError(429, { code: 'lock_timeout', message: 'This object cannot be accessed right now.' });
    });
  const { json } = await service.api.pay();
  expect((await service.api.cancel(json.paymentId)).json.detail).toContain('too late');
});

test('a failure is recorded although an edit at Stripe has cleared its reason, and frees the order', async () => {
  const order = { ...ORDER, reference: randomUUID() };
  const { json: payment } = await service.api.pay(undefined, { ...order, paymentMethod: 'pm_bank_processing' });
  service.ledger.setStatus(payment.providerId, 'requires_payment_method', { last_payment_error: null });
  service.pass(MINUTE);
  await service.api.reconcile();
  expect([(await now(payment)).status, (await service.api.pay(undefined, order)).status]).toEqual(['failed', 201]);
});

test('a payment that gains its customer later is listed under that customer', async () => {
  const { json: payment } = await service.api.pay(undefined, { ...ORDER, paymentMethod: 'pm_bank_processing' });
  await service.api.notify(service.ledger.setStatus(payment.providerId, 'succeeded', { customer: 'cus_late' }));
  // It finishes the migration, which this list waits for.
  await service.api.settle();
  expect((await service.api.get('/payments?customer=cus_late')).json.data).toMatchObject([{ id: payment.id }]);
});

test('a key that only met a reference in use has no unknown outcome, and leaves no record', async () => {
  const [order, key] = [{ ...ORDER, reference: randomUUID() }, randomUUID()];
  await service.api.pay(undefined, order);
  for (let count = 0; count < 2; count++) expect((await service.api.pay(key, order)).status).toBe(409);
  expect((await service.api.pay(key, { ...order, amount: 2000 })).json).not.toHaveProperty('outcome');
  expect((await service.api.get(`/payments?reference=${order.reference}`)).json.data).toHaveLength(1);
});

test.each([
  ['refund', 'automatic', 'succeeded'],
  ['capture', 'manual', 'requires_capture'],
])('a paused %s moves no money after its retry has stored a 400', async (action, captureMethod, laterStatus) => {
  const order = { ...ORDER, captureMethod, paymentMethod: 'pm_bank_processing' };
  const [{ json: payment }, key] = [await service.api.pay(undefined, order), randomUUID()];
  const read = service.stripeFaults.inject('hold');
  const paused = service.api[action](payment.id, {}, key);
  await read.hit;
  await service.endLeases();
  expect((await service.api[action](payment.id, {}, key)).status).toBe(400);
  const intent = service.ledger.setStatus(payment.providerId, laterStatus);
  read.release();
  expect([(await paused).status, intent.status, service.ledger.refundedOf(intent.id)]).toEqual([409, laterStatus, 0]);
});

test('a delayed cancel voids no authorization after its retry has said that it is too late', async () => {
  const order = { ...ORDER, captureMethod: 'manual', paymentMethod: 'pm_bank_processing' };
  const [{ json: payment }, key] = [await service.api.pay(undefined, order), randomUUID()];
  const cancel = service.stripeFaults.inject('hold');
  const delayed = service.api.cancel(payment.id, {}, key);
  await cancel.hit;
  await service.endLeases();
  expect((await service.api.cancel(payment.id, {}, key)).json.code).toBe('outcome_unknown');
  const intent = service.ledger.setStatus(payment.providerId, 'requires_capture');
  cancel.release();
  await delayed;
  expect([intent.status, (await service.api.cancel(payment.id, {}, key)).status]).toEqual(['canceled', 200]);
});

test('a cancel that was in doubt is refused for good where the bank can only take the money', async () => {
  const { json: payment } = await service.api.pay(undefined, { ...ORDER, paymentMethod: 'pm_bank_processing' });
  const [key, outage] = [randomUUID(), service.stripeFaults.inject('down')];
  expect((await service.api.cancel(payment.id, {}, key)).status).toBe(503);
  outage.release();
  expect((await service.api.cancel(payment.id, {}, key)).status).toBe(400);
});
