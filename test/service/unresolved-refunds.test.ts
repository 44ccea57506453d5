import { randomUUID } from 'node:crypto';
import { beforeEach, describe, expect, test } from 'vitest';
import { servicesFor } from '../../lib/api/index.js';
import { decideNotMade, listUnresolved } from '../../lib/payments/index.js';
import { readRefunded } from '../../lib/payments/operations/record-refund.js';
import { Deadline } from '../../lib/shared/deadline.js';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { stripeError } from '../support/stripe-model.js';

// Refunds of a payment of 1000 whose outcome is not known.
const service = useDeployment();
let payment, key;
beforeEach(async () => {
  key = randomUUID();
  payment = (await service.api.pay(undefined, { ...ORDER, amount: 1000 })).json;
});
const refund = (amount, ownKey = key, reference = 'return-1') =>
  service.api.refund(payment.id, { amount, reference }, ownKey);
const listed = async () => (await service.api.get(`/payments/${payment.id}/refunds`)).json.data;
const refunded = () => service.ledger.refundedOf(payment.providerId);
const isSend = ({ operation }) => operation === 'POST /v1/refunds';

async function inDoubt(fault, amount) {
  service.ledger.serverErrors.push(fault);
  const { json } = await refund(amount);
  expect(json).toMatchObject({ status: 503, paymentId: payment.id });
  return json.refundId;
}

/** What the operator's command does. */
async function decide(id) {
  const services = servicesFor(service.runtime());
  for await (const record of listUnresolved(services)) if (record.id === id) return decideNotMade(services, record);
}

test('it is listed, and holds its reference and its amount', async () => {
  const id = await inDoubt('later', 300);
  expect(await listed()).toMatchObject([
    { id, status: 'unresolved', amount: 300, reference: 'return-1', providerId: null },
  ]);
  expect((await service.api.get(`/payments/${payment.id}`)).json.amountRefunded).toBe(0);
  expect((await refund(300, randomUUID())).json).toMatchObject({ code: 'reference_in_use', refundId: id });
  expect((await refund(200)).json).toMatchObject({ status: 422, refundId: id });
  expect((await refund(701, randomUUID(), 'return-2')).json.code).toBe('refund_exceeds_payment');
  expect((await refund(undefined, randomUUID(), 'return-2')).json.amount).toBe(700);
  service.ledger.deferred.pop()();
  expect([(await refund(300)).json, refunded()]).toMatchObject([{ id, status: 'succeeded' }, 1000]);
});

test.each([0, 25])('one that was made is found %i hours later, and not sent again', async (hours) => {
  await inDoubt('after', 100);
  service.pass(hours * HOUR);
  service.ledger.forgetKeys();
  expect([(await refund(100)).status, refunded(), service.stripeFaults.calls.filter(isSend).length]).toEqual([
    201, 100, 1,
  ]);
});

test.each([
  [22, 201],
  [24, 503],
])('one that never arrived gets, %i hours later, a %i', async (hours, status) => {
  await inDoubt('delayed', 100);
  service.pass(hours * HOUR);
  expect((await refund(100)).status).toBe(status);
  service.ledger.deferred.pop()();
  expect(refunded()).toBe(100);
});

test('one that never arrived, and that Stripe cannot make twice, is sent after any time', async () => {
  await inDoubt('delayed', 900);
  service.pass(48 * HOUR);
  expect((await refund(900)).status).toBe(201);
  service.ledger.deferred.pop()();
  expect(refunded()).toBe(900);
});

test('one that is known not to have run is sent after any time', async () => {
  service.ledger.earlyErrors.push(stripeError(429, {}));
  expect((await refund(100)).status).toBe(503);
  service.pass(48 * HOUR);
  expect((await refund(100)).status).toBe(201);
});

describe('after a stored 500', () => {
  test.each([501, 1000, undefined])(
    'a refund of %s is sent again, because Stripe cannot make it twice',
    async (amount) => {
      await inDoubt('later', amount);
      expect((await refund(amount)).status).toBe(201);
      service.ledger.deferred.pop()();
      expect(refunded()).toBe(amount ?? 1000);
    },
  );

  test.each([
    [500, 0],
    [undefined, 600],
  ])('a refund of %s, beside another of %i, is never sent again', async (amount, other) => {
    if (other) await refund(other, randomUUID(), 'return-0');
    await inDoubt('instead', amount);
    for (const hours of [0, 25, 100]) {
      service.pass(hours * HOUR);
      expect((await refund(amount)).json.code).toBe('outcome_unknown');
    }
    expect(refunded()).toBe(other);
  });

  test('whose reply was lost, the resend learns of it and goes on under the next key', async () => {
    service.ledger.serverErrors.push('instead');
    service.stripeFaults.inject('loseReply', { on: isSend, times: 2 });
    expect([(await refund(900)).status, (await refund(900)).status, refunded()]).toEqual([503, 201, 900]);
  });

  test('a resend that fails frees its reference only for an amount that Stripe would refuse beside the first', async () => {
    await inDoubt('later', 600);
    await service.api.notify(service.ledger.setStatus((await refund(600)).json.providerId, 'failed'));
    expect([(await refund(300, randomUUID())).status, (await refund(600, randomUUID())).status]).toEqual([409, 201]);
    service.ledger.deferred.pop()();
    expect(refunded()).toBe(600);
  });

  test.each([
    [500, 201],
    [501, 409],
  ])('when a refund of %i shows up and fails, a smaller one for its return gets a %i', async (amount, status) => {
    await inDoubt('after', amount);
    await service.api.notify(service.ledger.setStatus((await refund(amount)).json.providerId, 'failed'));
    expect((await refund(300, randomUUID())).status).toBe(status);
  });

  test('a refusal under the next key is not final', async () => {
    await inDoubt('later', 900);
    service.ledger.earlyErrors.push(stripeError(400, { message: 'Not now.' }));
    expect((await refund(900)).status).toBe(503);
    service.ledger.deferred.pop()();
    expect((await refund(900)).json.status).toBe('succeeded');
  });

  test('the reconciler raises the alarm until it shows up, and never sends it', async () => {
    const id = await inDoubt('later', 900);
    service.pass(16 * MINUTE);
    await service.api.settle();
    expect([service.api.total('StuckOutcomes') > 0, refunded()]).toEqual([true, 0]);
    service.ledger.deferred.pop()(1000);
    service.pass(16 * MINUTE);
    await service.api.settle();
    expect(await listed()).toMatchObject([{ id, status: 'succeeded' }]);
  });

  test('an operator frees it, and if Stripe then makes it, that is recorded with an alarm', async () => {
    const id = await inDoubt('later', 100);
    expect(await decide(id)).toMatchObject({ status: 'failed', failureReason: 'not_made' });
    expect([(await refund(100)).status, (await refund(100, randomUUID())).status]).toEqual([400, 201]);
    service.ledger.deferred.pop()();
    await service.api.notify(service.ledger.refunds.find(({ metadata }) => metadata.idempotent_payments_refund === id));
    expect([
      (await service.api.get(`/payments/${payment.id}`)).json.amountRefunded,
      service.api.total('DuplicateCharges'),
    ]).toEqual([200, 1]);
  });

  test.each([
    [
      'its resend has failed',
      async () => service.api.notify(service.ledger.setStatus((await refund(600)).json.providerId, 'failed')),
    ],
    ['an operator has ended it', decide],
  ])('one that Stripe makes after %s is found with no webhook, though the scan has passed its time', async (_, end) => {
    const sentAtMs = Date.now();
    await end(await inDoubt('later', 600));
    service.pass(24 * HOUR);
    await service.api.reconcile();
    service.ledger.deferred.pop()(sentAtMs);
    service.pass(24 * HOUR);
    await service.api.reconcile();
    const { amountRefunded } = (await service.api.get(`/payments/${payment.id}`)).json;
    expect([amountRefunded, service.api.total('DuplicateCharges')]).toEqual([600, 1]);
  });

  test("an operator's decision gives way to what Stripe shows", async () => {
    expect(await decide(await inDoubt('after', 100))).toMatchObject({ status: 'succeeded' });
  });
});

test('a refund that Stripe refuses frees its reference and its amount', async () => {
  service.ledger.earlyErrors.push(stripeError(400, { code: 'charge_disputed', message: 'It is disputed.' }));
  expect((await refund(1000)).json).toMatchObject({ status: 400, providerCode: 'charge_disputed' });
  expect(await listed()).toMatchObject([{ status: 'failed', failureReason: 'charge_disputed', providerId: null }]);
  expect((await refund(1000, randomUUID())).status).toBe(201);
});

test('a 400 says nothing of an earlier send whose reply was lost', async () => {
  const lost = service.stripeFaults.inject('loseReply', { on: isSend });
  lost.hit.then(() => service.ledger.earlyErrors.push(stripeError(400, { message: 'Nothing is left.' })));
  expect([(await refund(1000)).status, refunded()]).toEqual([201, 1000]);
});

// DynamoDB Local never shows half of a transaction, so the table is scripted here.
test.each([
  [{ amountRefunded: 300, unresolvedRefunds: 0 }, 'succeeded'],
  [{ amountRefunded: 0, unresolvedRefunds: 1 }, 'unresolved'],
])('the totals %j, seen without their refund, are read again', async (totals, status) => {
  const whole = { payment: totals, refunds: [{ status, amount: 300 }] };
  const reads = [{ payment: totals, refunds: [] }, whole];
  const table = { getWithRefunds: async () => reads.shift() };
  expect(await readRefunded({ table, deadline: Deadline.of() }, {})).toEqual(whole);
});
