import { randomUUID } from 'node:crypto';
import { beforeEach, expect, test } from 'vitest';
import { servicesFor } from '../../lib/api/index.js';
import { capacityOf } from '../bench/capacity-units.js';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';
import { CHARGE, untilFinal } from '../support/service.js';

const service = useDeployment();
let reference, key;
beforeEach(() => {
  [reference, key] = [`注文 "<${randomUUID()}>"`, randomUUID()];
});
const pay = (fields, ownKey, options) => service.api.pay(ownKey, { ...ORDER, reference, ...fields }, options);
const charges = () =>
  service.ledger.charges.filter(({ metadata }) => metadata.idempotent_payments_reference === reference);
const inUseBy = (paymentId) => ({ status: 409, code: 'reference_in_use', retryable: false, paymentId });

async function failWith(kind, fields) {
  const fault = service.stripeFaults.inject(kind, { on: CHARGE, times: 2 });
  const { json } = await pay(fields, key);
  fault.release();
  expect(json.status).toBe(503);
  return json.paymentId;
}

test('twenty keys that race for one order make one charge, and a refund or a year does not free it', async () => {
  const responses = await Promise.all(Array.from({ length: 20 }, () => pay()));
  const [paid, ...others] = responses
    .map(({ json }) => json)
    .sort((a, b) => Number(Boolean(a.code)) - Number(Boolean(b.code)));
  expect([paid, others]).toMatchObject([{ status: 'succeeded', reference }, Array(19).fill(inUseBy(paid.id))]);
  await service.api.refund(paid.id);
  service.pass(365 * 24 * HOUR);
  expect((await pay()).json).toMatchObject(inUseBy(paid.id));
  expect(charges()).toHaveLength(1);
});

test.each([null, 'undefined', '[object Object]'])(
  'the reference %j is refused, and nothing is charged',
  async (lost) => {
    const { json } = await pay({ reference: lost });
    expect([json.status, json.detail, service.stripeFaults.calls]).toEqual([
      400,
      expect.stringMatching(/^reference:/),
      [],
    ]);
  },
);

test('the look-up tells a key that was refused for its reference from one whose outcome is unknown', async () => {
  await failWith('loseReply');
  const refusedKey = `${key} again`;
  expect((await pay({}, refusedKey)).json.code).toBe('reference_in_use');
  const lookUp = async (sought) => (await service.api.get('/idempotency-key', { key: sought })).json;
  expect([await lookUp(key), await lookUp(refusedKey)]).toMatchObject([
    { state: 'interrupted', hadNoEffect: false },
    { state: 'interrupted', hadNoEffect: true },
  ]);
});

test('it costs one more DynamoDB call, and the payment at most 15 write units', async () => {
  service.storeFaults.calls.length = 0;
  await pay();
  const { calls } = service.storeFaults;
  expect(calls.map(({ operation }) => operation)).toEqual([
    'PutItem',
    'GetItem',
    'TransactWriteItems',
    'TransactWriteItems',
  ]);
  expect(capacityOf(calls).writeUnits).toBeLessThanOrEqual(15);
});

test("it is each tenant's own, and is compared exactly", async () => {
  const responses = [
    await pay(),
    await pay({}, undefined, { tenant: 'another' }),
    await pay({ reference: reference.toUpperCase() }),
  ];
  expect(responses.map(({ status }) => status)).toEqual([201, 201, 201]);
});

test.each([
  ['pm_card_visa_chargeDeclined', 402],
  ['pm_unknown', 400],
])('after %s gets its %i, the next card pays at the same one more call', async (paymentMethod, status) => {
  expect((await pay({ paymentMethod })).status).toBe(status);
  service.storeFaults.calls.length = 0;
  expect([(await pay()).status, service.storeFaults.calls.length, charges().length]).toEqual([201, 4, 1]);
  const { data } = (await service.api.get(`/payments?reference=${encodeURIComponent(reference)}`)).json;
  expect(data).toMatchObject([{ status: 'succeeded' }, { status: 'failed' }]);
});

test('a bank payment holds its order until the bank refuses it', async () => {
  const { json } = await pay({ paymentMethod: 'pm_bank_processing' });
  expect((await pay()).json).toMatchObject(inUseBy(json.id));
  await service.api.notify(service.ledger.setStatus(json.providerId, 'requires_payment_method'));
  expect((await pay()).status).toBe(201);
});

test('a failed 3-D Secure holds its order until it is canceled, and its tab then pays nothing', async () => {
  const { json } = await pay({ paymentMethod: 'pm_card_authenticationRequired' });
  await service.api.notify(service.ledger.finishAction(json.providerId, 'fail'));
  expect((await pay()).json).toMatchObject(inUseBy(json.id));
  expect((await service.api.cancel(json.id)).json.status).toBe('canceled');
  const second = await pay();
  service.ledger.finishAction(json.providerId, 'pass');
  expect(charges()).toMatchObject([{ id: second.json.providerId }]);
});

test("a late release does not free the next payment's reference", async () => {
  const { paymentId } = (await pay({ paymentMethod: 'pm_card_visa_chargeDeclined' })).json;
  const { tenant } = (await service.records()).find(({ id }) => id === paymentId);
  const { json: next } = await pay();
  const { references, table, deadline } = servicesFor(service.runtime());
  expect(await table.database.write([references.release({ tenant, paymentId }, reference)], deadline)).toBeDefined();
  expect((await pay()).json).toMatchObject(inUseBy(next.id));
});

test('a declined payment that the dashboard confirms takes its reference back', async () => {
  const { paymentId } = (await pay({ paymentMethod: 'pm_card_visa_chargeDeclined' })).json;
  await service.api.notify(service.ledger.setStatus(service.ledger.intents.at(-1).id, 'succeeded'));
  expect([(await pay()).json, service.api.total('DuplicateCharges')]).toMatchObject([inUseBy(paymentId), 0]);
});

test.each([
  ['before the confirm frees the order', 'down', 201],
  ['after the confirm keeps it', 'loseReply', 409],
])('a crash %s', async (_name, kind, status) => {
  service.stripeFaults.inject(kind, { on: CHARGE, times: 2 });
  service.storeFaults.inject('down', { skip: 3 });
  await pay({}, key);
  service.storeFaults.heal();
  expect((await pay()).status).toBe(409);
  service.pass(MINUTE);
  expect((await pay()).status).toBe(status);
  expect((await untilFinal(() => pay({}, key))).json.status).toBe(status === 201 ? 'canceled' : 'succeeded');
  expect(charges()).toHaveLength(1);
});

test.each([
  [{ reference: '' }, 'reference: must not be empty'],
  [{ reference: 'order-1\r\n' }, 'white space'],
  [{ reference: '語'.repeat(201) }, '200 characters'],
  [{ reference: 7 }, 'reference: must be a string'],
  [{ metadata: Object.fromEntries(Array.from({ length: 47 }, (_, index) => [index, 'x'])) }, '46 names'],
])('%j is a 400', async (fields, cause) => {
  expect((await pay(fields)).json).toMatchObject({ status: 400, detail: expect.stringContaining(cause) });
});
