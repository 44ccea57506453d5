import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newIdempotencyKey, type Payment } from 'idempotent-payments/client';
import { capture, checkout, isReadyToShip, refund } from './checkout.js';

// Start the API first, with `npx idempotent-payments serve`.

/** Presses a button on the sandbox's 3-D Secure page. */
const authenticate = (payment: Payment, result: 'pass' | 'fail') =>
  fetch(`${payment.nextAction?.redirectUrl}/${result}`, { method: 'POST', redirect: 'manual' });

test('checkout, 3-D Secure, capture on shipping and a refund move money once each', async () => {
  const order = { id: crypto.randomUUID(), totalCents: 5000 };
  const abandoned = await checkout(order, 'pm_card_threeDSecure2Required');
  const payment = await checkout(order, 'pm_card_authenticationRequired');
  assert.equal((await checkout(order, 'pm_card_authenticationRequired')).id, payment.id);
  assert.equal(await isReadyToShip(payment.id), false);
  await authenticate(payment, 'pass');
  assert.equal(await isReadyToShip(payment.id), true);

  // The first tab is finished late, and Pay is pressed again.
  await authenticate(abandoned, 'pass');
  assert.equal(await isReadyToShip(abandoned.id), false);
  assert.equal((await checkout(order, 'pm_card_visa')).id, payment.id);

  await capture(payment.id, 4000, newIdempotencyKey());
  await assert.rejects(capture(payment.id, 4000, newIdempotencyKey()));
  assert.equal(await refund(payment.id, 'return-1', 1500), await refund(payment.id, 'return-1', 1500));
  const { amountCaptured, amountRefunded } = await checkout(order, 'pm_card_visa');
  assert.deepEqual([amountCaptured, amountRefunded], [4000, 1500]);
});

test('after a failed 3-D Secure step, another card pays the order', async () => {
  const order = { id: crypto.randomUUID(), totalCents: 5000 };
  await authenticate(await checkout(order, 'pm_card_authenticationRequired'), 'fail');
  assert.equal((await checkout(order, 'pm_card_visa')).status, 'authorized');
});

test('clicks that overlap share one authorization, which a changed total cannot use', async () => {
  const order = { id: crypto.randomUUID(), totalCents: 5000 };
  const clicks = await Promise.all([1, 2, 3].map(() => checkout(order, 'pm_sandbox_slow')));
  assert.equal(new Set(clicks.map(({ id }) => id)).size, 1);
  await assert.rejects(checkout({ ...order, totalCents: 9000 }, 'pm_card_visa'), /another amount/);
});
