import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { HOUR, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { untilFinal } from '../support/service.js';

const names = (count) => Object.fromEntries(Array.from({ length: count }, (_, index) => [index, 'x']));

// The same suite for both, so that what works on the sandbox works on Stripe.
describe.each(['stripe', 'sandbox'])('%s', (provider) => {
  const service = useDeployment(provider);
  const paid = async (fields) => (await service.api.pay(undefined, { ...ORDER, amount: 1000, ...fields })).json;
  const now = async ({ id }) => (await service.api.get(`/payments/${id}`)).json;

  async function refundedAtProvider({ providerId }) {
    if (provider === 'stripe') return service.ledger.refundedOf(providerId);
    const entries = (await service.database.items('idempotent-payments-sandbox')).filter(
      ({ pk, kind }) => pk === providerId && kind === 'refund',
    );
    return entries.reduce((sum, { object }) => sum + JSON.parse(object).amount, 0);
  }

  test('part, then the rest, then nothing; each replayed and listed', async () => {
    const [payment, key] = [await paid(), randomUUID()];
    const part = await service.api.refund(payment.id, { amount: 300, reason: 'duplicate' }, key);
    expect([part.status, part.json]).toMatchObject([
      201,
      { paymentId: payment.id, amount: 300, status: 'succeeded', reason: 'duplicate' },
    ]);
    expect(await service.api.refund(payment.id, { reason: 'duplicate', amount: 300 }, key)).toMatchObject({
      text: part.text,
      replayed: true,
    });
    expect((await service.api.refund(payment.id, { amount: 701 })).json.code).toBe('refund_exceeds_payment');

    const rest = await service.api.send('POST', `/payments/${payment.id}/refunds`, { key: randomUUID() });
    expect(rest.json.amount).toBe(700);
    expect((await service.api.refund(payment.id)).json.code).toBe('refund_exceeds_payment');
    expect([(await now(payment)).amountRefunded, await refundedAtProvider(payment)]).toEqual([1000, 1000]);

    const page = async (query) => (await service.api.get(`/payments/${payment.id}/refunds${query}`)).json;
    expect(await page('')).toEqual({ data: [rest.json, part.json], nextCursor: null });
    expect(await page('?limit=1')).toEqual({ data: [rest.json], nextCursor: rest.json.id });
    expect(await page(`?limit=1&cursor=${rest.json.id}`)).toEqual({ data: [part.json], nextCursor: null });
    expect((await service.api.get('/idempotency-key', { key })).json).toMatchObject({
      refund: part.json,
      payment: { id: payment.id },
    });
  });

  test('twelve racing refunds under different keys never exceed the payment', async () => {
    const payment = await paid();
    const keys = Array.from({ length: 12 }, () => randomUUID());
    const responses = await Promise.all(
      keys.map((key) => untilFinal(() => service.api.refund(payment.id, { amount: 120 }, key))),
    );
    expect(responses.map(({ json }) => json.code ?? 'ok').sort()).toEqual([
      ...Array(8).fill('ok'),
      ...Array(4).fill('refund_exceeds_payment'),
    ]);
    expect([(await now(payment)).amountRefunded, await refundedAtProvider(payment)]).toEqual([960, 960]);
  });

  test('one return is refunded once, under any number of keys and after any time', async () => {
    const [payment, other] = [await paid({ reference: randomUUID() }), await paid()];
    const body = { amount: 100, reference: '返品 "1"', metadata: { ...names(44), constructor: 'é' } };
    const responses = await Promise.all(Array.from({ length: 6 }, () => service.api.refund(payment.id, body)));
    const [made, ...others] = responses.sort((a, b) => a.status - b.status).map(({ json }) => json);
    service.pass(400 * 24 * HOUR);
    others.push((await service.api.refund(payment.id, body)).json);
    expect([made, others]).toMatchObject([
      body,
      Array(6).fill({ status: 409, code: 'reference_in_use', refundId: made.id }),
    ]);
    expect([await refundedAtProvider(payment), (await service.api.refund(other.id, body)).status]).toEqual([100, 201]);
  });

  test("a redaction removes the refunds' metadata, also of later ones, and keeps their references", async () => {
    const { id } = await paid();
    const refund = (reference) => service.api.refund(id, { amount: 1, reference, metadata: { name: 'Ann Smith' } });
    await refund('before');
    await service.api.send('POST', `/payments/${id}/redact`, { key: randomUUID() });
    await refund('after');
    expect((await service.api.get(`/payments/${id}/refunds`)).json.data).toMatchObject([
      { reference: 'after' },
      { reference: 'before' },
    ]);
    expect(JSON.stringify(await service.items())).not.toContain('Ann Smith');
  });

  test('a refund of everything whose commit fails is found again, not refused', async () => {
    const [payment, key] = [await paid(), randomUUID()];
    const fault = service.storeFaults.inject('down', {
      on: ({ body }) => body.includes('"answer"') && body.includes('TransactItems'),
    });
    expect((await service.api.refund(payment.id, {}, key)).status).toBe(503);
    fault.release();
    expect((await service.api.refund(payment.id, {}, key)).json).toMatchObject({ amount: 1000, status: 'succeeded' });
    expect(await refundedAtProvider(payment)).toBe(1000);
  });

  test.each([
    { amount: 0 },
    { amount: null },
    { amount: '5' },
    { Amount: 5 },
    { reason: 'because' },
    { reference: null },
    { reference: ' ' },
    { metadata: { a: 1 } },
    { metadata: names(47) },
    { metadata: names(46), reference: 'a' },
    'null',
    ' ',
  ])('%j refunds nothing', async (body) => {
    const payment = await paid();
    expect([(await service.api.refund(payment.id, body)).json.code, await refundedAtProvider(payment)]).toEqual([
      'invalid_request',
      0,
    ]);
  });

  test('only a payment that succeeded can be refunded', async () => {
    const { paymentId } = await paid({ paymentMethod: 'pm_card_visa_chargeDeclined' });
    expect((await service.api.refund(paymentId)).json.code).toBe('invalid_request');
    expect((await service.api.get(`/payments/${paymentId}/refunds`)).json).toEqual({ data: [], nextCursor: null });
    for (const id of [`pay_${'0'.repeat(32)}`, 'x'.repeat(3000)])
      expect((await service.api.refund(id)).status).toBe(404);
  });
});
