import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { newIdempotencyKey } from '../../lib/shared/timed-key.js';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { CHARGE } from '../support/service.js';

// Ordinary slips of a caller, none of which may move the wrong money.
const service = useDeployment();
const pay = (fields, key, options) => service.api.pay(key, { ...ORDER, ...fields }, options);

describe('nothing that a caller says about money is ignored', () => {
  test.each(['refunds?amount=500', 'refunds?amount', 'capture?amount_to_capture=500', 'cancel?expand[]=x'])(
    'POST %s is a 400, and nothing moves',
    async (action) => {
      const { json } = await pay({
        amount: 100_000,
        captureMethod: action.startsWith('refunds') ? 'automatic' : 'manual',
      });
      service.stripeFaults.calls.length = 0;
      const refused = await service.api.send('POST', `/payments/${json.id}/${action}`, { key: randomUUID() });
      expect([refused.status, service.stripeFaults.calls]).toEqual([400, []]);
      expect(refused.json.detail).toContain('no query parameters');
    },
  );

  test('a query beside a good body is a 400 too', async () => {
    const { status } = await service.api.send('POST', '/payments?amount=50', { key: randomUUID(), body: ORDER });
    expect([status, service.stripeFaults.calls]).toEqual([400, []]);
  });

  test.each(['Stripe-Account', 'stripe-context'])('%s is a 400 that leaves the key free', async (name) => {
    const [key, headers] = [randomUUID(), { [name]: 'acct_1' }];
    const refused = await pay({}, key, { headers });
    expect([refused.status, service.stripeFaults.calls]).toEqual([400, []]);
    expect(refused.json.detail.toLowerCase()).toContain(name.toLowerCase());
    expect((await service.api.get('/payments', { headers })).status).toBe(400);
    expect((await pay({}, key)).status).toBe(201);
  });

  test.each(['capture_method', 'on_behalf_of', 'application_fee_amount', 'transfer_data', 'confirm'])(
    "Stripe's %s is a 400 that names it",
    async (field) => {
      expect((await pay({ [field]: 'x' })).json.detail).toContain(`"${field}": is not a field`);
      expect(service.stripeFaults.calls).toEqual([]);
    },
  );
});

test("Stripe's name for a field leads to ours", async () => {
  expect((await pay({ payment_method: 'x' })).json.detail).toContain('Did you mean paymentMethod?');
});

describe('amounts', () => {
  test('a round price in major units is a 400, not a hundredth of it', async () => {
    const { id } = (await pay({ amount: 19_900 })).json;
    service.stripeFaults.calls.length = 0;
    const refused = [
      await service.api.pay(randomUUID(), '{"amount": 199.00, "currency": "usd", "paymentMethod": "pm_card_visa"}'),
      await service.api.refund(id, '{"amount": 199.0}'),
    ];
    for (const { json } of refused) expect(json.detail).toContain('no decimal point');
    expect(service.stripeFaults.calls).toEqual([]);
  });

  test.each(['vnd', 'IDR'])('150,000,000 %s is charged once', async (currency) => {
    const [key, amount] = [randomUUID(), 150_000_000];
    const { json, text } = await pay({ amount, currency }, key);
    expect(await pay({ amount, currency }, key)).toMatchObject({ text, replayed: true });
    expect(service.ledger.byId.get(json.providerId)).toMatchObject({ amount, status: 'succeeded' });
  });

  test.each([
    ['UGX', '400000 as 4000.00 UGX, and ISO 4217 as 400000 UGX'],
    ['isk', '400000 as 4000.00 ISK, and ISO 4217 as 400000 ISK'],
    ['mga', '400000 as 400000 MGA, and ISO 4217 as 4000.00 MGA'],
  ])('every amount in %s needs its unit', async (currency, arithmetic) => {
    const order = { amount: 400_000, currency, captureMethod: 'manual' };
    expect((await pay(order)).json).toMatchObject({ status: 400, detail: expect.stringContaining(arithmetic) });
    expect(service.stripeFaults.calls).toEqual([]);

    const { id, providerId } = (await pay({ ...order, amountUnit: 'stripe' })).json;
    for (const action of ['capture', 'refund']) {
      expect((await service.api[action](id, { amount: 3000 })).json.detail).toContain('amountUnit: is required');
      expect((await service.api[action](id, { amount: 3000, amountUnit: 'stripe' })).status).toBeLessThan(300);
    }
    expect([service.ledger.byId.get(providerId).amount_received, service.ledger.refundedOf(providerId)]).toEqual([
      3000, 3000,
    ]);
  });
});

describe('no message invites a second charge', () => {
  test('another card under a key that may have paid is a 422 that says so and names the payment', async () => {
    const key = randomUUID();
    service.stripeFaults.inject('loseReply', { on: CHARGE, times: 2 });
    const { json: lost } = await pay({}, key);
    const { json: reused } = await pay({ paymentMethod: 'pm_card_pendingRefund' }, key);
    expect(reused).toMatchObject({ status: 422, outcome: 'unknown', paymentId: lost.paymentId });
    expect(reused.detail).toContain('may have taken effect');
    expect(reused.detail).not.toContain('new key');
    expect((await pay({}, key)).json.id).toBe(lost.paymentId);
    expect((await pay({ amount: 2000 }, key)).json).not.toHaveProperty('outcome');
  });

  test('a 503 from our own table names the payment that the provider has made', async () => {
    service.storeFaults.inject('down', { skip: 2 });
    const { json } = await pay({});
    expect(json).toMatchObject({ code: 'store_unavailable', outcome: 'unknown' });
    expect(service.ledger.charges.at(-1).metadata.idempotent_payments_payment).toBe(json.paymentId);
  });

  test('a timed key that is resumed after the TTL never charges again', async () => {
    const key = newIdempotencyKey();
    const { text } = await pay({}, key);
    service.pass(24 * HOUR + 5 * MINUTE);
    expect(await service.deploy().pay(key)).toMatchObject({ text, replayed: true });
    service.pass(HOUR);
    expect((await pay({}, key)).json).toMatchObject({
      status: 412,
      code: 'idempotency_key_expired',
      outcome: 'unknown',
    });
    expect(service.stripeFaults.calls).toHaveLength(2);
    expect((await service.api.get('/idempotency-key', { key })).json.detail).toContain('unused or expired');
  });
});
