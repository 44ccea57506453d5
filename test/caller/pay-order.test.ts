import { randomUUID } from 'node:crypto';
import { beforeEach, expect, test } from 'vitest';
import { useShop } from '../operator/shop.js';
import { ORDER } from '../support/runner.js';
import { eventually } from '../support/service.js';

const shop = useShop();
const NEEDS_3DS = { paymentMethod: 'pm_card_authenticationRequired' };
const isConfirm = ({ operation }) => operation.endsWith('/confirm');
let reference: string;
let firstIntent: number;

const payOrder = (fields = {}, options = {}) => shop.client.payOrder({ ...ORDER, reference, ...fields }, options);
const charges = () => shop.ledger.intents.slice(firstIntent).filter(({ status }) => status === 'succeeded');
const statusOf = async ({ id }) => (await shop.client.getPayment(id)).status;

beforeEach(() => {
  reference = randomUUID();
  firstIntent = shop.ledger.intents.length;
});

test('a second tab waits for the running payment, and a later call finds it too', async () => {
  const confirm = shop.stripeFaults.inject('hold', { on: isConfirm });
  const first = payOrder();
  await confirm.hit;
  const second = payOrder({ currency: 'USD' });
  await eventually(() => shop.api.logs().filter(({ status }) => status === 409).length).toBeGreaterThan(1);
  confirm.release();
  const payments = [await first, await second, await payOrder(NEEDS_3DS)];
  expect(payments).toMatchObject(Array(3).fill({ status: 'succeeded', providerId: charges()[0].id }));
  expect(charges()).toHaveLength(1);
});

test('an open 3-D Secure stays for the same card, and is canceled for another', async () => {
  const open = await payOrder(NEEDS_3DS);
  expect(await payOrder(NEEDS_3DS)).toMatchObject({ id: open.id, nextAction: open.nextAction });
  expect((await payOrder()).status).toBe('succeeded');
  shop.ledger.finishAction(open.providerId);
  expect([await statusOf(open), charges().length]).toEqual(['canceled', 1]);
});

test('a shopper who passes 3-D Secure just before the cancel pays once', async () => {
  const open = await payOrder(NEEDS_3DS);
  const cancel = shop.stripeFaults.inject('hold', { on: ({ operation }) => operation.endsWith('/cancel') });
  const second = payOrder();
  await cancel.hit;
  shop.ledger.finishAction(open.providerId);
  cancel.release();
  expect(await second).toMatchObject({ id: open.id, status: 'succeeded' });
  expect(charges()).toHaveLength(1);
});

test('after a decline and a failed 3-D Secure, the same card can be tried again', async () => {
  await expect(payOrder({ paymentMethod: 'pm_card_visa_chargeDeclined' })).rejects.toMatchObject({ status: 402 });
  const failed = await payOrder(NEEDS_3DS);
  shop.ledger.finishAction(failed.providerId, 'fail');
  const again = await payOrder(NEEDS_3DS);
  expect([again.id === failed.id, again.status]).toEqual([false, 'requires_action']);
});

test('a confirmation token that is sent again finds its payment as it is now, and a new token replaces it', async () => {
  const token = () => ({
    paymentMethod: null,
    confirmationToken: shop.ledger.addConfirmationToken(NEEDS_3DS.paymentMethod),
  });
  const [first, second] = [token(), token()];
  const open = await payOrder(first);
  expect((await payOrder(first)).id).toBe(open.id);
  const next = await payOrder(second);
  shop.ledger.finishAction(next.providerId);
  expect(await statusOf(open)).toBe('canceled');
  for (const fields of [first, second])
    expect(await payOrder(fields)).toMatchObject({ id: next.id, status: 'succeeded' });
});

test.each([{ amount: 2000 }, { currency: 'eur' }])('%j is refused, and cancels nothing', async (price) => {
  const open = await payOrder(NEEDS_3DS);
  const error = { name: 'PaymentsError', code: 'reference_in_use', paymentId: open.id };
  await expect(payOrder(price)).rejects.toMatchObject({ ...error, message: expect.stringContaining('another amount') });
  expect(await statusOf(open)).toBe('requires_action');
});

test.each(['after', 'instead'])('it can be called again after an outage with a 500 %s the charge', async (when) => {
  shop.ledger.serverErrors.push(when);
  const reads = shop.stripeFaults.inject('down', { on: ({ operation }) => operation.startsWith('GET') });
  const stop = new AbortController();
  void reads.hit.then(() => stop.abort());
  await expect(payOrder({}, { signal: stop.signal })).rejects.toMatchObject({
    name: 'OutcomeUnknownError',
    retryable: true,
    paymentId: expect.stringMatching(/^pay_/),
    message: expect.stringContaining('Call payOrder again'),
  });
  await eventually(() => shop.api.logs().filter(({ status }) => status === 503)).toHaveLength(2);
  reads.release();
  shop.pass(31_000);
  expect((await payOrder()).status).toBe('succeeded');
  expect(charges()).toHaveLength(1);
});

test('a payment that someone cancels while it runs is not made again', async () => {
  const confirm = shop.stripeFaults.inject('hold', { on: isConfirm });
  const paying = payOrder();
  await confirm.hit;
  await shop.client.cancelPayment((await shop.client.listPayments({ reference }).next()).value.id);
  confirm.release();
  await expect(paying).rejects.toMatchObject({ code: 'payment_canceled', paymentId: expect.stringMatching(/^pay_/) });
  expect(charges()).toEqual([]);
});

test('a click whose stalled payment a second click replaces resolves with that one', async () => {
  const confirm = shop.stripeFaults.inject('hold', { on: isConfirm });
  const first = payOrder();
  await confirm.hit;
  shop.pass(31_000);
  const second = await payOrder();
  confirm.release();
  expect(await first).toMatchObject({ id: second.id, status: 'succeeded' });
  expect(shop.ledger.intents.slice(firstIntent).map(({ status }) => status)).toEqual(['canceled', 'succeeded']);
});

test('it needs a reference, and takes no key', async () => {
  await expect(shop.client.payOrder(ORDER)).rejects.toThrow('needs a "reference"');
  await expect(payOrder({}, { idempotencyKey: 'k' })).rejects.toThrow('is not an option here');
  expect(shop.api.logs()).toEqual([]);
});
