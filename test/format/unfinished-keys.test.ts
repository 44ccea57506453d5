import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { CRASHES, deployRelease, FAILURES, finishLateWork, newOrder, resend } from './released-service.js';

const WAYS = Object.entries({ ...FAILURES, ...CRASHES });
// After 23.5 hours Stripe may have forgotten the key, and its list is no proof yet. A 503 then leads on to the next day.
const AGES = { 'a minute': MINUTE, '23.5 hours': 23.5 * HOUR };
const CASES = WAYS.flatMap(([way, fail]) => Object.entries(AGES).map(([age, ageMs]) => [way, age, { fail, ageMs }]));

describe.each([1, 2])('a key that format %i left unfinished', (format) => {
  const service = useDeployment();

  /** The release fails to finish the request, and today's code gets its retries, for a day if it needs that. */
  async function upgradeDuring(old, send, { fail, ageMs }) {
    // A capture would otherwise find out by itself.
    const reads = service.stripeFaults.inject('down', { on: ({ operation }) => operation.startsWith('GET') });
    expect((await fail(service, () => send(old), old))?.status ?? 503).toBe(503);
    reads.release();
    // The releases assume that Stripe finishes a 500 within 23 hours.
    if (ageMs > HOUR) finishLateWork(service);
    service.pass(ageMs);
    const response = await resend(service, () => send(service.api));
    finishLateWork(service);
    if (response.status !== 503) return response;
    service.pass(25 * HOUR);
    return resend(service, () => send(service.api));
  }

  test.for(CASES)('a payment after %s and %s is charged once', async ([, , failure]) => {
    const [order, key] = [newOrder(service, format > 1 && { reference: randomUUID() }), randomUUID()];
    const old = await deployRelease(service, format);
    const { status, json } = await upgradeDuring(old, (api) => api.pay(key, order.body), failure);
    expect([status, json.status, order.charges().length]).toEqual([201, 'succeeded', 1]);
    expect(json).toMatchObject({ ...order.body, providerId: order.charges()[0].id });
    if (format > 1) expect((await service.api.pay(randomUUID(), order.body)).json.paymentId).toBe(json.id);
  });

  test.for(CASES)('a refund after %s and %s is made at most once', async ([way, , failure]) => {
    const [order, key] = [newOrder(service), randomUUID()];
    const old = await deployRelease(service, format);
    const { id } = (await old.pay(randomUUID(), order.body)).json;
    const { status } = await upgradeDuring(old, (api) => api.refund(id, { amount: 300 }, key), failure);

    const refunds = (await service.api.get(`/payments/${id}/refunds`)).json.data;
    const amounts = order.charges()[0].refunds.map(({ amount }) => amount);
    // Stripe may still finish a 500, and once it has forgotten the key, nothing shows that there was none.
    const wasNotSent = way === 'a request that was lost' || way === 'a crash before the send';
    const isUnknown = way === 'a 500 that made nothing' || (wasNotSent && failure.ageMs > HOUR);
    expect([status, amounts]).toEqual(isUnknown ? [503, []] : [201, [300]]);
    expect(refunds).toMatchObject([{ amount: 300, status: isUnknown ? 'unresolved' : 'succeeded' }]);
  });

  if (format === 1) return;

  describe('with what format 2 added', () => {
    test.for(CASES)('a capture after %s and %s takes its amount', async ([, , failure]) => {
      const [order, key] = [newOrder(service, { captureMethod: 'manual' }), randomUUID()];
      const old = await deployRelease(service, format);
      const { id } = (await old.pay(randomUUID(), order.body)).json;
      const { status, json } = await upgradeDuring(old, (api) => api.capture(id, { amount: 600 }, key), failure);
      expect([status, json.amountCaptured, order.charges()[0]?.amount_received]).toEqual([200, 600, 600]);
      expect((await service.api.capture(id, { amount: 600 })).status).toBe(400);
    });

    test.for(CASES)('another key for the order, after %s and %s, leaves one charge', async ([, , failure]) => {
      const [order, firstKey, secondKey] = [newOrder(service, { reference: randomUUID() }), randomUUID(), randomUUID()];
      const old = await deployRelease(service, format);
      const pay = (key) => resend(service, () => service.api.pay(key, order.body));
      await upgradeDuring(old, (api) => api.pay(api === old ? firstKey : secondKey, order.body), failure);
      service.pass(25 * HOUR);
      await pay(randomUUID());
      await pay(firstKey);
      expect(order.charges()).toHaveLength(1);
    });

    // A crash gives its caller no id to cancel.
    test.for(CASES.filter(([way]) => way in FAILURES))(
      'a cancel after %s and %s tells the truth',
      async ([, , failure]) => {
        const [order, key] = [newOrder(service, { reference: randomUUID() }), randomUUID()];
        const old = await deployRelease(service, format);
        const cancelKey = randomUUID();
        async function send(api) {
          if (api !== old) return api.cancel(order.id, {}, cancelKey);
          const response = await old.pay(key, order.body);
          order.id = response.json.paymentId;
          return response;
        }
        const { status } = await upgradeDuring(old, send, failure);
        const { json } = await resend(service, () => service.api.pay(key, order.body));
        const isCharged = order.charges().length > 0;
        expect([status, json.status, order.charges().length]).toEqual(
          isCharged ? [400, 'succeeded', 1] : [200, 'canceled', 0],
        );
      },
    );
  });
});

describe.each([1, 2])('a charge that format %i did not record, and that nobody retries', (format) => {
  describe.each(['a crash after it', 'a 500 that Stripe finishes later'])('after %s', (way) => {
    const service = useDeployment();

    test('is recorded by the reconciler', async () => {
      const [order, old] = [newOrder(service), await deployRelease(service, format)];
      await old.reconcile();
      await { ...FAILURES, ...CRASHES }[way](service, () => old.pay(randomUUID(), order.body), old);
      for (let hours = 0; hours < 54; hours += 6) {
        if (hours === 18) finishLateWork(service);
        service.pass(6 * HOUR);
        await service.api.settle();
        await service.api.reconcile();
      }
      const [{ id: providerId }] = order.charges();
      expect((await service.api.get('/payments')).json.data).toMatchObject([{ status: 'succeeded', providerId }]);
    });
  });
});
