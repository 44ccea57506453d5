import { randomUUID } from 'node:crypto';
import { beforeEach, describe, expect, test } from 'vitest';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { CHARGE } from '../support/service.js';

// Deploys that change or forget a setting.
const service = useDeployment();
let key;
beforeEach(() => {
  key = randomUUID();
});
const recordOf = async ({ id }) => (await service.records()).find(({ providerId }) => providerId === id);

const refundInDashboard = ({ providerId }) =>
  service.ledger.addRefund(service.ledger.byId.get(providerId), { amount: 5 });

async function loseReply(api, body = ORDER) {
  const fault = service.stripeFaults.inject('loseReply', { on: CHARGE, times: 2 });
  expect((await api.pay(key, body)).status).toBe(503);
  fault.release();
  return service.ledger.intents.at(-1);
}

test('after shards goes from 8 to 1, all 24 payments are listed and checked', async () => {
  const [wide, tenant] = [service.deploy({ shards: 8 }), randomUUID()];
  service.storeFaults.calls.length = 0;
  const payments = [];
  for (let count = 0; count < 24; count++) {
    payments.push((await wide.pay(undefined, { ...ORDER, paymentMethod: 'pm_bank_processing' }, { tenant })).json);
  }
  expect(service.storeFaults.calls).toHaveLength(3 * 24);
  for (const { providerId } of payments) service.ledger.setStatus(providerId, 'succeeded');

  const narrow = service.deploy({ shards: 1 });
  service.pass(MINUTE);
  await narrow.reconcile();
  const { data } = (await narrow.get('/payments?limit=100', { tenant })).json;
  expect(data.map(({ status }) => status)).toEqual(Array(24).fill('succeeded'));
});

test("after deploymentId changes, the earlier id's payments still take their webhooks", async () => {
  const { json } = await service
    .deploy({ deploymentId: 'imported' })
    .pay(undefined, { ...ORDER, paymentMethod: 'pm_bank_processing' });
  const intent = service.ledger.setStatus(json.providerId, 'succeeded');
  await service.deploy({ deploymentId: 'default' }).notify(intent);
  expect(await recordOf(intent)).toMatchObject({ status: 'succeeded' });
});

describe("another Stripe account's secret", () => {
  const inOtherAccount = () => {
    const account = service.stripe.addAccount(`sk_test_${randomUUID()}`);
    return { account, api: service.deploy({ secretKey: account.secretKey }) };
  };

  test('gives a 503 and an alarm for a lost reply, and the first account then gives the 201', async () => {
    const charge = await loseReply(service.api, { ...ORDER, customer: 'cus_1' });
    const { account, api } = inOtherAccount();
    account.customers.clear();
    for (const passedMs of [0, 25 * HOUR]) {
      service.pass(passedMs);
      expect((await api.pay(key, { ...ORDER, customer: 'cus_1' })).status).toBe(503);
    }
    await api.settle();
    expect([account.intents, api.total('RejectedCredentials')]).toEqual([[], 3]);
    expect((await service.api.pay(key, { ...ORDER, customer: 'cus_1' })).json.providerId).toBe(charge.id);
  });

  test('does not get a refund, a capture or a cancel a false 400', async () => {
    const [paid, authorized] = [
      (await service.api.pay()).json,
      (await service.api.pay(undefined, { ...ORDER, captureMethod: 'manual' })).json,
    ];
    const { api } = inOtherAccount();
    const responses = [
      await api.refund(paid.id, {}, key),
      await api.capture(authorized.id),
      await api.cancel(authorized.id),
    ];
    expect(responses.map(({ status }) => status)).toEqual([503, 503, 503]);
    expect((await service.api.refund(paid.id, {}, key)).status).toBe(201);
  });

  test("does not move the reconciler past the first account's refunds", async () => {
    const { json: payment } = await service.api.pay();
    await service.api.reconcile();
    const missed = refundInDashboard(payment);
    service.pass(HOUR);
    await inOtherAccount().api.reconcile();
    await service.api.reconcile();
    expect(await recordOf(missed)).toMatchObject({ status: 'succeeded' });
  });
});

test('a rotated secret of the same account goes on with an unresolved payment, and with the scans', async () => {
  await service.api.reconcile();
  const missed = refundInDashboard((await service.api.pay()).json);
  const fault = service.stripeFaults.inject('down', { on: CHARGE });
  expect((await service.api.pay(key)).status).toBe(503);
  fault.release();
  service.ledger.otherSecrets.add('sk_test_rotated');
  const rotated = service.deploy({ secretKey: 'sk_test_rotated' });
  expect((await rotated.pay(key)).status).toBe(201);

  service.pass(HOUR);
  await rotated.reconcile();
  expect(await recordOf(missed)).toBeDefined();
});

describe('the tenant setting', () => {
  const role = (name, session) => ({
    iam: { accountId: '1', userArn: `arn:aws:sts::1:assumed-role/${name}/${session}` },
  });
  const jwt = (sub, org) => ({ jwt: { claims: { iss: 'https://issuer.example', sub, org } } });

  test.each([
    [undefined, role('checkout', 'a'), role('back-office', 'b'), 200],
    [undefined, jwt('checkout'), jwt('back-office'), 404],
    ['shared', jwt('checkout'), jwt('back-office'), 200],
    ['role', role('checkout', 'a'), role('checkout', 'b'), 200],
    ['role', role('checkout', 'a'), role('back-office', 'a'), 404],
    ['claim:org', jwt('checkout', 'acme'), jwt('back-office', 'acme'), 200],
    ['claim:org', jwt('checkout', 'acme'), jwt('checkout', 'other'), 404],
    ['claim:org', { lambda: { org: 'acme' } }, { lambda: { org: 'acme' } }, 200],
    ['claim:org', jwt('checkout', 'acme'), jwt('checkout', ''), 500],
    ['role', role('checkout', 'a'), jwt('checkout'), 500],
  ])('%s: what %j pays, %j reads with a %i', async (tenant, payer, reader, status) => {
    const api = service.deploy({ tenant });
    const { json } = await api.pay(undefined, ORDER, { authorizer: payer });
    expect((await api.get(`/payments/${json.id}`, { authorizer: reader })).status).toBe(status);
  });
});
