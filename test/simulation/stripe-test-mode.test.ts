import { randomUUID } from 'node:crypto';
import Stripe from 'stripe';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { StripeProvider } from '../../lib/payments/providers/stripe/stripe-provider.js';
import { Deadline } from '../../lib/shared/deadline.js';
import { startStripeServer } from '../support/stripe-server.js';

// What the protocol assumes of Stripe. It runs against the model, or with STRIPE_TEST_MODE_KEY against Stripe itself.
const realKey = process.env.STRIPE_TEST_MODE_KEY;
if (realKey && !/^[rs]k_test_/.test(realKey)) throw new Error('STRIPE_TEST_MODE_KEY must be a test mode key.');

const never = Deadline.of();
const ORDER = {
  amount: 1000,
  currency: 'usd',
  captureMethod: 'automatic',
  paymentMethod: 'pm_card_visa',
  metadata: {},
};
const DECLINED = { paymentMethod: 'pm_card_visa_chargeDeclined' };
let server, intents, provider;

beforeAll(async () => {
  server = realKey ? undefined : await startStripeServer();
  const secretKey = realKey ?? server.model.secretKey;
  const origin = server && { host: '127.0.0.1', port: new URL(server.url).port, protocol: 'http' };
  intents = new Stripe(secretKey, { ...origin, maxNetworkRetries: 0, telemetry: false }).v1.paymentIntents;
  provider = new StripeProvider({ secretKey, apiUrl: server?.url });
});
afterAll(() => server?.stop());

const create = (fields, key = randomUUID()) => provider.create({ ...ORDER, ...fields }, key, never);
const newIntentId = async (fields) => (await create(fields)).object.providerId;
const confirm = (id, fields, key = randomUUID()) => provider.confirm(id, { ...ORDER, ...fields }, key, never);
const charge = async (fields) => confirm(await newIntentId(fields), fields);
const idOfCharge = async (fields) => (await charge(fields)).object.providerId;
const cancel = (id) => provider.cancel(id, randomUUID(), never);
const read = (id) => provider.get('payment', id, never);
const refund = (paymentProviderId, amount, metadata = {}) =>
  provider.refund({ paymentProviderId, amount, metadata }, randomUUID(), never);
const WRONG_STATE = { kind: 'rejected', rejection: { providerCode: 'payment_intent_unexpected_state' } };

describe('an intent', () => {
  test('takes nothing until it is confirmed, and then charges once, under any key', async () => {
    const id = await newIntentId();
    expect(await read(id)).toMatchObject({ isUnconfirmed: true, paymentMethod: null, amountCaptured: 0 });
    expect((await confirm(id)).object).toMatchObject({ status: 'succeeded', amountCaptured: 1000 });
    expect(await confirm(id)).toMatchObject(WRONG_STATE);
  });

  test('charges once under confirms that race', async () => {
    const id = await newIntentId();
    const results = await Promise.all([confirm(id), confirm(id), confirm(id)]);
    expect(results.filter(({ kind }) => kind === 'done')).toHaveLength(1);
  });

  test('cannot be confirmed once it is canceled', async () => {
    const id = await newIntentId();
    await cancel(id);
    expect(await confirm(id)).toMatchObject(WRONG_STATE);
    expect((await read(id)).status).toBe('canceled');
  });

  test('can still charge after a decline', async () => {
    expect((await confirm(await idOfCharge(DECLINED))).object.status).toBe('succeeded');
  });

  test('shows its decline until a cancel clears it', async () => {
    const id = await idOfCharge(DECLINED);
    expect(await read(id)).toMatchObject({
      status: 'failed',
      isUnconfirmed: false,
      decline: { code: 'generic_decline' },
    });
    await cancel(id);
    expect((await intents.retrieve(id)).last_payment_error).toBeNull();
  });

  test('that Stripe does not know is absent, and an unknown customer is refused', async () => {
    expect(await read('pi_doesNotExist')).toBeUndefined();
    expect((await create({ customer: 'cus_doesNotExist' })).rejection.providerCode).toBe('resource_missing');
  });
});

describe('idempotency keys', () => {
  test('a repeat gets the first response, and other parameters are refused', async () => {
    const [id, key] = [await newIntentId(), randomUUID()];
    expect(await confirm(id, {}, key)).toMatchObject({ kind: 'done' });
    expect(await confirm(id, {}, key)).toMatchObject({ kind: 'done' });
    expect(await confirm(id, DECLINED, key)).toMatchObject({ kind: 'failed', ran: 'earlier', isKeySpent: true });
  });

  test('a decline is stored, and its replay is marked', async () => {
    const [id, key] = [await newIntentId(), randomUUID()];
    expect(await confirm(id, DECLINED, key)).toMatchObject({ covers: 'call', object: { status: 'failed' } });
    expect(await confirm(id, DECLINED, key)).toMatchObject({ covers: 'key', object: { status: 'failed' } });
  });

  test('a request that fails validation leaves its key unused', async () => {
    const [id, idempotencyKey] = [await newIntentId(), randomUUID()];
    const mistake = intents.confirm(id, { no_such_parameter: 1 }, { idempotencyKey });
    await expect(mistake).rejects.toMatchObject({ code: 'parameter_unknown' });
    expect((await confirm(id, {}, idempotencyKey)).object.status).toBe('succeeded');
  });

  test('the one call of earlier releases is replayed too', async () => {
    const key = randomUUID();
    const { object } = await provider.createAndConfirm(ORDER, key, never);
    expect(object.status).toBe('succeeded');
    expect((await provider.createAndConfirm(ORDER, key, never)).object.providerId).toBe(object.providerId);
  });
});

describe('lists', () => {
  test('pages run newest first, and a range includes both of its ends', async () => {
    const [older, newer] = [(await create()).object, (await create()).object];
    const created = { gte: older.createdAtMs / 1000, lte: newer.createdAtMs / 1000 };
    const ours = [newer.providerId, older.providerId];
    const all = await intents.list({ created, limit: 1 }).autoPagingToArray({ limit: 100 });
    expect(all.map(({ id }) => id).filter((id) => ours.includes(id))).toEqual(ours);
  });

  test('a refund is listed at once, with its payment and its metadata', async () => {
    const [paymentProviderId, metadata] = [await idOfCharge(), { run: randomUUID() }];
    const { providerId, createdAtMs } = (await refund(paymentProviderId, 100, metadata)).object;
    for (const filter of [{ paymentProviderId }, { fromMs: createdAtMs, toMs: createdAtMs }]) {
      const { objects } = await provider.list({ kind: 'refund', ...filter }, never);
      expect(objects).toContainEqual(expect.objectContaining({ providerId, paymentProviderId, metadata }));
    }
    expect((await provider.list({ kind: 'dispute', paymentProviderId }, never)).objects).toEqual([]);
  });
});

describe('payments', () => {
  test('an authorization is captured once, in part, and refunds stay within what was captured', async () => {
    const { object } = await charge({ captureMethod: 'manual', metadata: { kept: 'a', dropped: 'b' } });
    expect(object).toMatchObject({ status: 'authorized', amountCaptured: 0 });
    const order = { amount: 600, metadata: { added: 'c', dropped: '' } };
    const capture = () => provider.capture(object.providerId, order, randomUUID(), never);
    expect((await capture()).object).toMatchObject({ status: 'succeeded', amount: 1000, amountCaptured: 600 });
    expect(await capture()).toMatchObject(WRONG_STATE);
    const { metadata, movedAtMs, createdAtMs } = await read(object.providerId);
    expect([metadata, movedAtMs >= createdAtMs]).toEqual([{ kept: 'a', added: 'c' }, true]);
    expect((await refund(object.providerId, 601)).rejection.code).toBe('refund_exceeds_payment');
    expect((await refund(object.providerId)).object.amount).toBe(600);
    expect((await refund(object.providerId)).rejection.code).toBe('refund_exceeds_payment');
  });

  test.each([
    ['authorized', { captureMethod: 'manual' }],
    ['requires_action', { paymentMethod: 'pm_card_authenticationRequired' }],
    ['failed', DECLINED],
  ])('a payment that is %s can be canceled', async (status, fields) => {
    const { object } = await charge(fields);
    expect(object.status).toBe(status);
    expect((await cancel(object.providerId)).object.status).toBe('canceled');
  });

  test('a payment that has succeeded cannot be canceled', async () => {
    expect(await cancel(await idOfCharge())).toMatchObject(WRONG_STATE);
  });

  test('3-D Secure redirects with a return URL, and is a decline off session', async () => {
    const paymentMethod = 'pm_card_authenticationRequired';
    const redirected = await charge({ paymentMethod, returnUrl: 'https://shop.example/thanks' });
    expect(redirected.object.nextAction).toMatchObject({
      type: 'redirect_to_url',
      redirectUrl: expect.stringMatching(/^https:/),
    });
    const declined = await charge({ paymentMethod, offSession: true });
    expect(declined.object).toMatchObject({ status: 'failed', decline: { code: 'authentication_required' } });
  });

  test.each([
    [
      '51 metadata names',
      { metadata: Object.fromEntries(Array.from({ length: 51 }, (_, index) => [`n${index}`, 'v'])) },
    ],
    ['a metadata name of 41 characters', { metadata: { ['n'.repeat(41)]: 'v' } }],
    ['a metadata value of 501 characters', { metadata: { name: 'v'.repeat(501) } }],
    ['an amount of 13 digits', { amount: 10 ** 12 }],
    ['49 cents', { amount: 49 }],
  ])('an intent with %s is refused', async (_, fields) => {
    expect(await create(fields)).toMatchObject({ kind: 'rejected', rejection: { code: 'invalid_request' } });
  });

  test('an amount can have more than eight digits', async () => {
    expect((await charge({ amount: 150_000_000, currency: 'idr' })).object).toMatchObject({ status: 'succeeded' });
  });
});
