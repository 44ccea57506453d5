import { randomUUID } from 'node:crypto';
import { expect, test } from 'vitest';
import { deployRelease } from '../format/released-service.js';
import { HOUR, MINUTE } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { useShop } from './shop.js';

const shop = useShop();

async function ops(...parameters) {
  const { code, lines } = await shop.run('ops', ...parameters, '--json');
  return { code, ...JSON.parse(lines[0]) };
}
const unresolvedIds = async () => (await ops('unresolved')).data.map(({ id }) => id);
const stripeIsDown = () => shop.stripeFaults.inject('down');

async function unresolvedRefund(when) {
  const { json: payment } = await shop.api.pay();
  shop.ledger.serverErrors.push(when);
  const fields = { amount: 100, reference: 'return 1' };
  const { refundId } = (await shop.api.refund(payment.id, fields)).json;
  return { payment, fields, refundId, refunded: () => shop.ledger.refundedOf(payment.providerId) };
}

test('an unresolved payment is listed and canceled, and neither its late confirm nor a retry charges', async () => {
  const [key, order] = [randomUUID(), { ...ORDER, reference: '\u001b[2Jorder' }];
  shop.ledger.serverErrors.push('delayed');
  const { paymentId: id } = (await shop.api.pay(key, order)).json;
  expect((await ops('unresolved')).data).toMatchObject([
    { id, state: 'unknown', amount: 1999, reference: order.reference },
  ]);
  expect((await shop.run('ops', 'unresolved')).lines[1]).toContain('\\u001b[2Jorder');
  expect((await ops('decide', id, '--not-made')).error.message).toContain('use ops cancel');

  const outage = stripeIsDown();
  expect((await ops('cancel', id)).code).toBe(3);
  outage.release();
  expect(await ops('cancel', id)).toMatchObject({ code: 0, record: { status: 'canceled' } });
  shop.ledger.deferred.pop()();
  await shop.api.pay(key, order);
  expect([shop.ledger.charges, await unresolvedIds()]).toEqual([[], []]);
});

test('a cancel that comes too late says so, and records the charge', async () => {
  shop.ledger.serverErrors.push('after');
  const { paymentId } = (await shop.api.pay()).json;
  expect(await ops('cancel', paymentId)).toMatchObject({
    code: 1,
    error: { message: expect.stringContaining('too late') },
  });
  expect(await ops('inspect', paymentId)).toMatchObject({ state: 'recorded', record: { status: 'succeeded' } });
});

test('ops inspect shows how much of a payment was captured and refunded', async () => {
  const { id } = await shop.client.createPayment({ ...ORDER, amount: 5000, captureMethod: 'manual' });
  await shop.client.capturePayment(id, { amount: 4000 });
  await shop.client.createRefund(id, { amount: 1500 });
  const { lines } = await shop.run('ops', 'inspect', id);
  expect(lines.join('\n')).toMatch(/Amount +50.00 USD.*Captured +40.00 USD\nRefunded +15.00 USD/s);
});

test.each(['logs errors', 'republish'])('ops %s asks for a stack, and opens no local data', async (task) => {
  const result = await shop.run('ops', ...task.split(' '));
  expect(result).toMatchObject({ code: 1, stderr: expect.stringMatching(/^This needs --stack/) });
});

test('a refund that was not made is ended, but not while Stripe is down, and its return can then be refunded', async () => {
  const { payment, fields, refundId, refunded } = await unresolvedRefund('instead');
  expect((await ops('unresolved')).data).toMatchObject([
    { id: refundId, paymentId: payment.id, reference: 'return 1' },
  ]);
  const outage = stripeIsDown();
  expect((await ops('decide', refundId, '--not-made')).code).toBe(3);
  outage.release();
  expect((await shop.api.refund(payment.id, fields)).json.code).toBe('reference_in_use');

  expect(await ops('decide', refundId, '--not-made')).toMatchObject({ code: 0, status: 'failed' });
  expect((await ops('decide', refundId, '--not-made')).error.message).toContain('nothing to decide');
  expect([(await shop.api.refund(payment.id, fields)).status, refunded()]).toEqual([201, 100]);
});

test('"not made" is overruled by a refund that Stripe has', async () => {
  const { refundId } = await unresolvedRefund('after');
  expect(await ops('decide', refundId, '--not-made')).toMatchObject({ code: 1, status: 'succeeded' });
});

test('"made" takes only the object that has our id', async () => {
  const { payment, refundId } = await unresolvedRefund('after');
  const intent = shop.ledger.byId.get(payment.providerId);
  const [own, other] = [intent.refunds[0], shop.ledger.addRefund(intent, { amount: 100 })];
  expect((await ops('decide', refundId, '--made', other.id)).error.message).toContain('Nothing was changed');
  expect(await ops('decide', refundId, '--made', own.id)).toMatchObject({ code: 0, record: { providerId: own.id } });
});

test.each([
  ['instead', () => ['--not-made'], 'canceled', 0],
  ['after', () => ['--made', shop.ledger.intents.at(-1).id], 'succeeded', 1],
])("release 0.2's key with a 500 %s is decided", async (when, decision, status, newCharges) => {
  const [key, order, charges] = [randomUUID(), { ...ORDER, reference: when }, shop.ledger.charges.length];
  shop.ledger.serverErrors.push(when);
  const { paymentId } = (await (await deployRelease(shop, 2)).pay(key, order)).json;
  shop.pass(HOUR);
  expect(await unresolvedIds()).toEqual([paymentId]);
  expect(await ops('decide', paymentId, ...decision())).toMatchObject({ code: 0, status });
  shop.ledger.forgetKeys();
  expect((await shop.api.pay(key, order)).json).toMatchObject({ id: paymentId, status });
  expect([shop.ledger.charges.length - charges, await unresolvedIds()]).toEqual([newCharges, []]);
});

test("release 0.1's key is listed, and can be decided once its request has come again", async () => {
  const key = randomUUID();
  shop.ledger.serverErrors.push('instead');
  await (await deployRelease(shop, 1)).pay(key);
  shop.pass(MINUTE);
  const [id] = await unresolvedIds();
  expect((await ops('decide', id, '--not-made')).error.message).toContain('send the same request again');
  expect((await shop.api.pay(key)).status).toBe(503);
  expect(await ops('decide', id, '--not-made')).toMatchObject({ code: 0, status: 'canceled' });
  expect(await unresolvedIds()).toEqual([]);
});

test.each([
  [['inspect', `pay_${'0'.repeat(32)}`], 'has no record'],
  [['inspect', 'pi_1'], 'GET /payments?reference='],
  [['cancel', `re_${'0'.repeat(32)}`], 'use ops decide'],
  [['decide', `re_${'0'.repeat(32)}`], 'either --not-made'],
  [['decide', `re_${'0'.repeat(32)}`, '--made', ' '], 'either --not-made'],
  [['decide', `re_${'0'.repeat(32)}`, '--made', 're_1', '--not-made'], 'either --not-made'],
])('the mistake in %j is named', async (parameters, message) => {
  expect((await ops(...parameters)).error.message).toContain(message);
});

test('ops status reports a reconciler that has never run, once the deployment is over an hour old', async () => {
  shop.pass(2 * HOUR);
  const { code, checks } = await ops('status');
  expect([code, checks.find(({ name }) => name === 'reconciler').isHealthy]).toEqual([1, false]);
});
