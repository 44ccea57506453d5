import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { deployRelease, FAILURES, finishLateWork, newOrder, resend } from './released-service.js';

const CASES = Object.entries(FAILURES).flatMap(([way, fail]) => ['old', 'new'].map((first) => [first, way, fail]));

describe.each([1, 2])("while functions of format %i and today's serve in turn", (format) => {
  const service = useDeployment();

  /** The first request fails. Then both sides get retries and webhooks, until only today's functions are left. */
  async function takeTurns(first, fail, send, objects) {
    const old = await deployRelease(service, format);
    const [one, other] = first === 'old' ? [old, service.api] : [service.api, old];
    const responses = [await fail(service, () => send(one))];
    for (const api of [other, one, other, one]) {
      service.pass(MINUTE);
      responses.push(await send(api));
      for (const object of objects()) await api.notify(object);
      await api.reconcile();
      if (responses.length === 3) finishLateWork(service);
    }
    let last = await resend(service, () => send(service.api));
    if (last.status === 503) {
      service.pass(25 * HOUR);
      last = await resend(service, () => send(service.api));
    }
    const finals = responses.filter(({ status, json }) => status < 500 && !json.retryable);
    return { last, finals };
  }

  test.for(CASES)('a payment that the %s code began, with %s, is charged once', async ([first, , fail]) => {
    const takesReference = format > 1 || first === 'new';
    const [order, key] = [newOrder(service, takesReference && { reference: randomUUID() }), randomUUID()];
    const send = (api) => api.pay(key, order.body, { check() {} });
    const { last, finals } = await takeTurns(first, fail, send, order.intents);
    expect([last.status, order.charges().length]).toEqual([201, 1]);
    for (const { text } of finals) expect(text).toBe(last.text);
    const { json } = await service.api.get(`/payments/${last.json.id}`);
    expect(json).toMatchObject({ ...order.body, status: 'succeeded', providerId: order.charges()[0].id });
  });

  test.for(CASES)('a refund that the %s code began, with %s, is made once', async ([first, , fail]) => {
    const [order, key] = [newOrder(service), randomUUID()];
    const { id } = (await (await deployRelease(service, format)).pay(randomUUID(), order.body)).json;
    const { refunds } = order.charges()[0];
    const send = (api) => api.send('POST', `/payments/${id}/refunds`, { key, body: { amount: 600 }, check() {} });
    const { last, finals } = await takeTurns(first, fail, send, () => refunds);
    expect([last.status, refunds.length]).toEqual([201, 1]);
    for (const { text } of finals) expect(text).toBe(last.text);
    expect((await service.api.get(`/payments/${id}`)).json.amountRefunded).toBe(600);
  });

  test('an old webhook for an intent that has no record yet does not end its payment', async () => {
    const [order, old] = [newOrder(service), await deployRelease(service, format)];
    const created = service.stripeFaults.inject('holdReply', { on: 'POST /v1/payment_intents' });
    const response = service.api.pay(randomUUID(), order.body);
    await created.hit;
    await old.notify(order.intents()[0]);
    created.release();
    expect([(await response).json.status, order.charges().length]).toEqual(['succeeded', 1]);
  });

  // Format 1 has no references.
  if (format === 1) return;

  test.for(CASES)('an order that the %s code began, with %s, is paid once', async ([first, , fail]) => {
    const order = newOrder(service, { reference: randomUUID() });
    await takeTurns(first, fail, (api) => api.pay(randomUUID(), order.body), order.intents);
    service.pass(25 * HOUR);
    await resend(service, () => service.api.pay(randomUUID(), order.body));
    expect(order.charges()).toHaveLength(1);
  });
});

describe('a payment that format 2 sent, and that a webhook of format 1 recorded without its reference', () => {
  const service = useDeployment();

  test.for(['its retry', 'a webhook', 'another key'])("is completed by today's code, at %s", async (occasion) => {
    const [order, key] = [newOrder(service, { reference: randomUUID() }), randomUUID()];
    const [oldest, old] = [await deployRelease(service, 1), await deployRelease(service, 2)];
    const { paymentId } = (await FAILURES['a reply that was lost'](service, () => old.pay(key, order.body))).json;
    await oldest.notify(order.charges()[0]);
    expect((await old.get(`/payments/${paymentId}`)).json).toMatchObject({ status: 'succeeded', reference: null });

    service.pass(MINUTE);
    if (occasion === 'a webhook') await service.api.notify(order.charges()[0]);
    else await service.api.pay(occasion === 'its retry' ? key : randomUUID(), order.body);
    const { data } = (await service.api.get(`/payments?reference=${order.body.reference}`)).json;
    expect(data).toMatchObject([{ id: paymentId, reference: order.body.reference }]);
    expect(order.charges()).toHaveLength(1);
  });
});
