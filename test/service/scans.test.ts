import { DeleteCommand } from '@aws-sdk/lib-dynamodb';
import { beforeEach, expect, test } from 'vitest';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { TABLE_NAMES } from '../support/service.js';
import { stripeError } from '../support/stripe-model.js';

// The reconciler's scan of refunds, under a clock that the test moves. Each test starts with no cursor.
const service = useDeployment();
let payment;
beforeEach(async () => {
  for (const { pk, sk } of (await service.items()).filter((item) => item.sk.startsWith('cursor#'))) {
    await service.database.documents.send(new DeleteCommand({ TableName: TABLE_NAMES.paymentsTable, Key: { pk, sk } }));
  }
  payment = (await service.api.pay()).json;
});

/** It has failed already, so that the reconciler has nothing more to ask about it. */
const refundInDashboard = (intent = service.ledger.byId.get(payment.providerId), atMs = Date.now()) =>
  service.ledger.addRefund(intent, { amount: 1, status: 'failed' }, atMs);
const listReads = () => service.stripeReads().filter(({ operation }) => operation === 'GET /v1/refunds');

/** Returns how many records it repaired. */
async function reconcile(settings) {
  const api = service.deploy(settings);
  await api.reconcile();
  expect(api.logs()).toMatchObject([{ level: 'info' }]);
  return api.total('RecordsRepaired');
}

test("it reads no payment, however busy Stripe's account is", async () => {
  for (let count = 0; count < 300; count++) service.ledger.addIntent({});
  service.pass(MINUTE);
  await reconcile();
  await service.api.settle();
  expect(service.stripeReads().filter(({ operation }) => operation.includes('payment_intents'))).toEqual([]);
});

test('it goes on from the page that it had reached, and waits out a 429', async () => {
  refundInDashboard(undefined, Date.now() - MINUTE);
  const foreign = service.ledger.addIntent({});
  for (let count = 0; count < 25; count++) refundInDashboard(foreign);
  service.ledger.largestPage = 10;
  service.pass(MINUTE);
  const outage = service.storeFaults.inject('down', { on: ({ body }) => body.includes('"after"'), skip: 1 });
  await service.api.reconcile();
  outage.release();
  service.stripeFaults.calls.length = 0;
  service.ledger.readErrors.push(...Array(2).fill(stripeError(429, { message: 'Slow down.' })));
  expect(await reconcile()).toBe(1);
  expect([listReads()[0].url, service.ledger.readErrors]).toEqual([expect.stringContaining('starting_after'), []]);
  service.ledger.largestPage = 100;
});

test('a refund whose labels are damaged, or name another payment, is recorded under its own payment', async () => {
  const { json: other } = await service.api.refund((await service.api.pay()).json.id);
  const { metadata } = service.ledger.byId.get(other.providerId);
  refundInDashboard().metadata = { ...metadata, idempotent_payments_refund: 'edited' };
  refundInDashboard().metadata = metadata;
  await reconcile();
  expect((await service.api.get(`/payments/${payment.id}/refunds`)).json.data).toHaveLength(2);
});

test('it goes back to when the table was made, if its first run comes weeks late', async () => {
  refundInDashboard();
  service.pass(10 * 24 * HOUR);
  expect(await reconcile()).toBe(1);
});

test("a new secret goes back over the time in which another account's was in use", async () => {
  await reconcile();
  refundInDashboard();
  service.pass(72 * HOUR);
  await service.deploy({ secretKey: service.stripe.addAccount('sk_test_other').secretKey }).reconcile();
  service.ledger.otherSecrets.add('sk_test_rotated');
  expect(await reconcile({ secretKey: 'sk_test_rotated' })).toBe(1);
});
