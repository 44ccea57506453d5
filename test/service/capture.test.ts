import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';

const MANUAL = { ...ORDER, amount: 1000, captureMethod: 'manual' };

// The same suite for both, so that what works on the sandbox works on Stripe.
describe.each(['stripe', 'sandbox'])('%s', (provider) => {
  const service = useDeployment(provider);
  const authorize = async (fields) => (await service.api.pay(undefined, { ...MANUAL, ...fields })).json;

  test('a part is captured once, and refunds stay within it', async () => {
    const [payment, key] = [await authorize(), randomUUID()];
    expect(payment).toMatchObject({ status: 'authorized', amountCaptured: 0, succeededAt: null });
    expect((await service.api.refund(payment.id)).status).toBe(400);
    expect((await service.api.capture(payment.id, { amount: 1001 })).json.detail).toContain('at most the 1000');

    const { status, json, text } = await service.api.capture(payment.id, { amount: 600 }, key);
    expect([status, json]).toMatchObject([
      200,
      { status: 'succeeded', amount: 1000, amountCaptured: 600, succeededAt: expect.any(String) },
    ]);
    expect(await service.api.capture(payment.id, { amount: 600 }, key)).toMatchObject({ text, replayed: true });
    expect((await service.api.capture(payment.id, { amount: 600 })).json.detail).toContain('already paid');
    expect((await service.api.cancel(payment.id)).json.detail).toContain('too late');
    expect((await service.api.refund(payment.id, { amount: 601 })).json.code).toBe('refund_exceeds_payment');
    expect((await service.api.refund(payment.id)).json.amount).toBe(600);
  });

  test('an automatic capture takes everything at once', async () => {
    expect(await authorize({ captureMethod: 'automatic' })).toMatchObject({
      status: 'succeeded',
      amountCaptured: 1000,
    });
  });

  test('a canceled authorization cannot be captured, and can be canceled again', async () => {
    const { id } = await authorize();
    expect([(await service.api.cancel(id)).json.status, (await service.api.cancel(id)).status]).toEqual([
      'canceled',
      200,
    ]);
    expect((await service.api.capture(id)).json.detail).toContain('canceled');
  });

  test('of a capture and a cancel that race, one wins and the other is told so', async () => {
    for (let round = 0; round < 5; round++) {
      const { id } = await authorize();
      const [capture, cancel] = await Promise.all([service.api.capture(id), service.api.cancel(id)]);
      const { status } = (await service.api.get(`/payments/${id}`)).json;
      expect([capture.status, cancel.status]).toEqual(status === 'succeeded' ? [200, 400] : [400, 200]);
    }
  });

  test.each([
    [{ captureMethod: 'automatic' }, {}, 'automatic'],
    [{ paymentMethod: 'pm_card_authenticationRequired' }, {}, 'requires_action'],
    [{}, { amount: null }, 'amount'],
    [{}, { amount_to_capture: 5 }, 'is not a field'],
  ])('of a payment with %j, the capture %j is a 400', async (fields, body, cause) => {
    const { id } = await authorize(fields);
    expect((await service.api.capture(id, body)).json).toMatchObject({
      status: 400,
      detail: expect.stringContaining(cause),
    });
  });

  test('an off-session renewal that needs its shopper is a decline, and a redirect says where to go', async () => {
    const paymentMethod = 'pm_card_authenticationRequired';
    expect(await authorize({ paymentMethod, customer: 'cus_1', offSession: true })).toMatchObject({
      status: 402,
      declineCode: 'authentication_required',
    });
    const { nextAction } = await authorize({ paymentMethod, returnUrl: 'https://shop.example/thanks' });
    expect(nextAction).toMatchObject({ type: 'redirect_to_url', redirectUrl: expect.stringMatching(/^https:/) });
  });

  test('a payment that is not ours is a 404', async () => {
    const { id } = await authorize();
    for (const action of ['capture', 'cancel']) {
      expect((await service.api[action](id, undefined, undefined, { tenant: 'another' })).status).toBe(404);
      expect((await service.api[action]('nonsense')).status).toBe(404);
    }
  });
});

describe('on Stripe', () => {
  const service = useDeployment();
  const authorize = async (fields) => (await service.api.pay(undefined, { ...MANUAL, ...fields })).json;
  const now = async ({ id }) => (await service.api.get(`/payments/${id}`)).json;

  describe.each([
    ['capture', 'succeeded'],
    ['cancel', 'canceled'],
  ])('a %s', (action, status) => {
    test('whose reply is lost is a 200 at once', async () => {
      const { id } = await authorize();
      service.stripeFaults.inject('loseReply', { times: 2 });
      expect((await service.api[action](id)).json.status).toBe(status);
    });

    test('is a 200 for its retry after Stripe has forgotten its key', async () => {
      const [{ id }, key] = [await authorize(), randomUUID()];
      service.stripeFaults.inject('loseReply');
      service.stripeFaults.inject('down', { skip: 1 });
      expect((await service.api[action](id, undefined, key)).json).toMatchObject({ status: 503, paymentId: id });
      service.stripeFaults.heal();
      service.pass(25 * HOUR);
      expect((await service.api[action](id, undefined, key)).json.status).toBe(status);
    });

    test('goes through on the retry after a 500 that did nothing', async () => {
      const [{ id }, key] = [await authorize(), randomUUID()];
      service.ledger.serverErrors.push('instead');
      expect((await service.api[action](id, undefined, key)).status).toBe(503);
      expect((await service.api[action](id, undefined, key)).json.status).toBe(status);
    });
  });

  describe('a capture belongs to one key', () => {
    const capture = ({ id }, key) => service.api.capture(id, { amount: 600 }, key);

    test.each(['down', 'loseReply'])('after A gets a 503 (%s), B and then A try the same amount', async (kind) => {
      const [payment, key] = [await authorize(), randomUUID()];
      service.stripeFaults.inject(kind, { times: 4 });
      expect((await capture(payment, key)).status).toBe(503);
      const statuses = [(await capture(payment)).status, (await capture(payment, key)).status];
      expect(statuses).toEqual(kind === 'down' ? [200, 400] : [400, 200]);
    });

    test("the dashboard's capture is no key's", async () => {
      const [payment, key] = [await authorize(), randomUUID()];
      service.ledger.serverErrors.push('instead');
      await capture(payment, key);
      service.ledger.capture(payment.providerId, 600);
      expect((await capture(payment, key)).status).toBe(400);
    });

    test("also where the payment's metadata is full", async () => {
      const metadata = Object.fromEntries(Array.from({ length: 47 }, (_, index) => [index, 'x']));
      const payment = await authorize({ metadata });
      expect((await capture(payment)).json).toMatchObject({ status: 'succeeded', metadata });
      const intent = service.ledger.byId.get(payment.providerId);
      expect([Object.keys(intent.metadata).length, (await service.api.notify(intent)).status]).toEqual([50, 200]);
    });
  });

  test('a capture finishes a cancel that got a 503, and takes nothing', async () => {
    const { id } = await authorize();
    service.ledger.serverErrors.push('instead');
    await service.api.cancel(id);
    expect((await service.api.capture(id)).json.detail).toContain('canceled');
  });

  test.each([
    ['cancel', undefined, 1000],
    ['capture', { amount: 600 }, 400],
  ])('what a %s releases is no refund, even if Stripe lists it as one', async (action, body, amount) => {
    const payment = await authorize();
    await service.api[action](payment.id, body);
    const release = service.ledger.addRefund(service.ledger.byId.get(payment.providerId), { amount });
    await service.api.notify(Object.assign(release, { balance_transaction: null }));
    await service.api.reconcile();
    expect([(await now(payment)).amountRefunded, service.api.total('UnrecordedObjects')]).toEqual([0, 0]);
    expect((await service.api.get(`/payments/${payment.id}/refunds`)).json.data).toEqual([]);
  });

  test('a shopper who finishes 3-D Secure first wins against the cancel', async () => {
    const payment = await authorize({ paymentMethod: 'pm_card_authenticationRequired', captureMethod: 'automatic' });
    service.ledger.finishAction(payment.providerId);
    expect((await service.api.cancel(payment.id)).status).toBe(400);
    expect((await service.records()).find(({ id }) => id === payment.id).status).toBe('succeeded');
  });

  test('after 3-D Secure, a read and a capture need no webhook, and a read survives an outage', async () => {
    const [read, captured] = [
      await authorize({ paymentMethod: 'pm_card_authenticationRequired' }),
      await authorize({ paymentMethod: 'pm_card_authenticationRequired' }),
    ];
    for (const { providerId } of [read, captured]) service.ledger.finishAction(providerId);
    const outage = service.stripeFaults.inject('down');
    expect((await now(read)).status).toBe('requires_action');
    outage.release();
    expect((await now(read)).status).toBe('authorized');
    expect((await service.api.capture(captured.id)).json.status).toBe('succeeded');
  });

  test.each(['webhook', 'reconciler'])(
    "the dashboard's capture and an expiry reach our records by the %s",
    async (way) => {
      const payments = [await authorize(), await authorize()];
      const intents = [
        service.ledger.capture(payments[0].providerId, 700),
        service.ledger.expireAuthorization(payments[1].providerId),
      ];
      service.pass(MINUTE);
      await (way === 'webhook' ? Promise.all(intents.map(service.api.notify)) : service.api.reconcile());
      expect(await Promise.all(payments.map(now))).toMatchObject([
        { status: 'succeeded', amountCaptured: 700 },
        { status: 'canceled' },
      ]);
    },
  );

  test('the checkout fields reach Stripe', async () => {
    const fields = {
      customer: 'cus_1',
      setupFutureUsage: 'off_session',
      receiptEmail: 'ann@example.com',
      statementDescriptorSuffix: 'BEANS',
    };
    const confirmationToken = service.ledger.addConfirmationToken();
    expect(await authorize({ ...fields, paymentMethod: undefined, confirmationToken })).toMatchObject({
      status: 'authorized',
      paymentMethod: 'pm_card_visa',
      receiptEmail: 'ann@example.com',
    });
    expect(
      Object.fromEntries(new URLSearchParams(service.stripeFaults.calls.map(({ body }) => body).join('&'))),
    ).toMatchObject({
      ...{ confirmation_token: confirmationToken, capture_method: 'manual', setup_future_usage: 'off_session' },
      ...{ receipt_email: 'ann@example.com', statement_descriptor_suffix: 'BEANS' },
    });
    for (const wrong of [
      { confirmationToken },
      { paymentMethod: null },
      { returnUrl: '/thanks' },
      { receiptEmail: 'ann' },
    ]) {
      expect((await authorize(wrong)).detail).toContain(Object.keys(wrong)[0]);
    }
  });
});
