import { randomUUID } from 'node:crypto';
import { beforeEach, describe, expect, test } from 'vitest';
import { HOUR, useDeployment } from '../support/deployment.js';
import { deployRelease, FAILURES, newOrder } from './released-service.js';

const METHODS = ['pm_card_visa_chargeDeclined', 'pm_card_authenticationRequired', 'pm_bank_processing', 'pm_unknown'];

/** Runs a shop on a release until it has records of every kind. Gives its requests, with their responses. */
async function runShop(service, old, format) {
  const { ledger } = service;
  const requests = [];
  async function post(path, body) {
    const request = { path, key: randomUUID(), body };
    const { status, text, json } = await old.send('POST', path, request);
    if (status < 500) requests.push({ ...request, status, text });
    return json;
  }
  const labels = () => format > 1 && { reference: randomUUID() };
  const pay = (fields) => post('/payments', newOrder(service, { ...labels(), ...fields }).body);

  for (const paymentMethod of METHODS) await pay({ paymentMethod });
  const paid = await pay({ customer: 'cus_1', metadata: { cart: 'Çay, 茶' } });
  const intent = ledger.byId.get(paid.providerId);
  await post(`/payments/${paid.id}/refunds`, { amount: 100, reason: 'duplicate' });
  await post(`/payments/${paid.id}/refunds`, { amount: 5000 });
  const bounced = await post(`/payments/${paid.id}/refunds`, { amount: 200 });
  await old.notify(ledger.setStatus(bounced.providerId, 'failed'));
  await old.notify(ledger.addRefund(intent, { amount: 50 }));
  if (format === 1) return { requests, paid };

  const [captured, canceled] = [await pay({ captureMethod: 'manual' }), await pay({ captureMethod: 'manual' })];
  await pay({ captureMethod: 'manual' });
  await post(`/payments/${captured.id}/capture`, { amount: 600 });
  await post(`/payments/${canceled.id}/cancel`, {});
  await old.notify(ledger.addDispute(ledger.byId.get(captured.providerId)));
  const neverMade = await FAILURES['a request that was lost'](service, pay);
  await post(`/payments/${neverMade.paymentId}/cancel`, {});
  return { requests, paid };
}

async function everythingIn(api) {
  const read = async (path) => (await api.get(path)).json;
  const { data } = await read('/payments?limit=100');
  const whole = async (listed) => ({
    listed,
    payment: await read(`/payments/${listed.id}`),
    refunds: (await read(`/payments/${listed.id}/refunds`)).data,
  });
  return Promise.all(data.map(whole));
}

describe.each([
  [1, 4],
  [2, 8],
])('what format %i stored', (format, paymentCount) => {
  const service = useDeployment();
  let shop, before;

  beforeEach(async () => {
    if (shop) return;
    const old = await deployRelease(service, format);
    shop = await runShop(service, old, format);
    await old.reconcile();
    before = await everythingIn(old);
  });

  test('replays every response, byte for byte', async () => {
    for (const { path, status, text, ...request } of shop.requests) {
      // A replay lacks the members that were added since, so it is not held to the OpenAPI document.
      const replay = await service.api.send('POST', path, { ...request, check() {} });
      expect(replay).toMatchObject({ status, text, replayed: true });
    }
  });

  test('reads the same, before and after the background tasks have been over it', async () => {
    expect(before).toHaveLength(paymentCount);
    expect(await everythingIn(service.api)).toMatchObject(before);
    for (const _pass of [1, 2, 3]) {
      service.pass(HOUR);
      await service.api.settle();
      await service.api.reconcile();
    }
    expect(await everythingIn(service.api)).toMatchObject(before);
    expect(service.api.logs().filter(({ error }) => error)).toEqual([]);
  });

  test('goes on changing', async () => {
    const { api, ledger } = service;
    expect((await api.refund(shop.paid.id)).json).toMatchObject({ status: 'succeeded', amount: 850 });
    const open = ['requires_action', 'processing'].map((status) =>
      before.find(({ listed }) => listed.status === status),
    );
    for (const { listed } of open) {
      await api.notify(ledger.setStatus(listed.providerId, 'succeeded'));
      expect((await api.get(`/payments/${listed.id}`)).json).toMatchObject({
        status: 'succeeded',
        amountCaptured: 1000,
      });
    }
  });

  // Format 1 has no references.
  if (format === 1) return;

  test('holds the reference of each live payment, and of no other', async () => {
    for (const { id, status, reference } of before.map(({ payment }) => payment)) {
      const { data } = (await service.api.get(`/payments?reference=${reference}`)).json;
      expect(data.map((payment) => payment.id)).toEqual([id]);
      const { json } = await service.api.pay(randomUUID(), newOrder(service, { reference }).body);
      const isOver = status === 'failed' || status === 'canceled';
      expect(json).toMatchObject(isOver ? { status: 'succeeded' } : { code: 'reference_in_use', paymentId: id });
    }
  });
});
