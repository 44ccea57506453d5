import { randomUUID } from 'node:crypto';
import { UpdateTableCommand } from '@aws-sdk/client-dynamodb';
import { beforeAll, expect, test } from 'vitest';
import { newOperationId } from '../../lib/shared/ids.js';
import { ORDER } from '../support/runner.js';
import { eventually, TABLE_NAMES, useService } from '../support/service.js';
import { putAll } from './format-1-shop.js';

const service = useService();
const REFERENCE = '注文 #7+&=';
/** Newest first, as lists are. */
const payments = [];
const refunds = [];

/** Follows the cursors of a list whose pages hold two entries. */
async function idsOf(path, query = {}, options = {}) {
  const ids = [];
  for (let cursor = ''; cursor !== null; ) {
    const { status, json } = await service.api.get(
      `${path}?${new URLSearchParams({ ...query, limit: 2, cursor })}`,
      options,
    );
    expect(status).toBe(200);
    ids.push(...json.data.map(({ id }) => id));
    cursor = json.nextCursor;
  }
  return ids;
}

beforeAll(async () => {
  service.ledger.customers.add('cus_2');
  const declined = { paymentMethod: 'pm_card_visa_chargeDeclined', reference: REFERENCE };
  const orders = [
    { customer: 'cus_1', ...declined },
    ...Array(3).fill({ customer: 'cus_2', ...declined }),
    { customer: 'cus_1', reference: REFERENCE },
    ...Array(3).fill({ customer: 'cus_1' }),
    {},
  ];
  for (const order of orders) {
    const { json } = await service.api.pay(randomUUID(), { ...ORDER, ...order });
    payments.unshift((await service.api.get(`/payments/${json.id ?? json.paymentId}`)).json);
    if (json.id) refunds.unshift((await service.api.refund(json.id, { amount: 100 })).json);
  }
});

test('every combination of filters gives exactly the payments that match, across pages', async () => {
  const choices = {
    reference: [REFERENCE],
    customer: ['cus_1', 'cus_2'],
    providerId: [payments[4].providerId],
    createdFrom: [payments[6].createdAt],
    createdTo: [payments[2].createdAt],
  };
  const queries = Object.entries(choices).reduce(
    (all, [name, values]) => all.flatMap((query) => [query, ...values.map((value) => ({ ...query, [name]: value }))]),
    [{}],
  );
  for (const query of queries) {
    const { createdFrom = '0', createdTo = '9', ...exact } = query;
    const expected = payments
      .filter(({ createdAt }) => createdAt >= createdFrom && createdAt < createdTo)
      .filter((payment) => Object.entries(exact).every(([name, value]) => payment[name] === value));
    expect(await idsOf('/payments', query), JSON.stringify(query)).toEqual(expected.map(({ id }) => id));
  }
});

test('refunds are listed across payments, and two ranges that meet share none', async () => {
  const { createdAt } = refunds[2];
  const [later, earlier] = [
    await idsOf('/refunds', { createdFrom: createdAt }),
    await idsOf('/refunds', { createdTo: createdAt }),
  ];
  expect([later.length, [...later, ...earlier]]).toEqual([3, refunds.map(({ id }) => id)]);
  const days = { createdFrom: refunds.at(-1).createdAt.slice(0, 10), createdTo: refunds[0].createdAt.slice(0, 10) };
  expect(await idsOf('/refunds', days)).toHaveLength(refunds.length);
});

test("a page of an order's payments by customer takes few calls, however many payments the order has", async () => {
  const order = { ...ORDER, paymentMethod: 'pm_card_visa_chargeDeclined', reference: 'many' };
  const tenant = { tenant: 'busy' };
  const { paymentId } = (await service.api.pay(randomUUID(), { ...order, customer: 'cus_1' }, tenant)).json;
  const items = (await service.items()).filter(
    ({ id, sk, pk }) => id === paymentId || (sk === paymentId && pk.includes('reference')),
  );
  const copies = Array.from({ length: 520 }, (_, index) => {
    const id = `pay_${newOperationId(Date.now() + index + 1).replaceAll('-', '')}`;
    return JSON.parse(JSON.stringify(items).replaceAll(paymentId, id).replaceAll('cus_1', 'cus_2'));
  }).flat();
  await putAll(service.database, TABLE_NAMES.paymentsTable, copies);
  const callsBefore = service.storeFaults.calls.length;
  expect(await idsOf('/payments', { reference: 'many', customer: 'cus_1' }, tenant)).toEqual([paymentId]);
  expect(service.storeFaults.calls.length - callsBefore).toBeLessThanOrEqual(11);
});

test('no filter reaches another tenant', async () => {
  const stranger = { tenant: 'stranger' };
  for (const query of [{ reference: REFERENCE }, { customer: 'cus_1' }, { providerId: payments[0].providerId }]) {
    expect(await idsOf('/payments', query, stranger)).toEqual([]);
  }
  expect(await idsOf('/refunds', {}, stranger)).toEqual([]);
});

test('a pasted id may have spaces around it, and a reference must be exact', async () => {
  expect(await idsOf('/payments', { providerId: ` ${payments[0].providerId}\n` })).toEqual([payments[0].id]);
  expect(await idsOf('/payments', { reference: `${REFERENCE} ` })).toEqual([]);
});

test("a cursor without its filter is a 400, not a page of other customers' payments", async () => {
  const { nextCursor } = (await service.api.get('/payments?customer=cus_1&limit=1')).json;
  for (const filter of ['', '&customer=cus_2']) {
    expect((await service.api.get(`/payments?cursor=${nextCursor}${filter}`)).json.detail).toContain('other filters');
  }
});

test.each([
  ['/payments?reference=', 'reference: is empty'],
  ['/payments?customer=ada@example.com', "customer: must be the provider's id"],
  ['/payments?providerId=ch_123', 'starts with pi_'],
  ['/payments?createdFrom=01/02/2027', 'createdFrom: must start with the year'],
  ['/payments?customer=cus_1&customer=cus_2', 'customer: was given twice'],
  ['/refunds?createdTo=2027-01-31T10:00', 'createdTo: has a time but no time zone'],
  ['/refunds?customer=cus_1', 'The parameters are limit, cursor, createdFrom, createdTo.'],
])('GET %s is a 400: %s', async (path, detail) => {
  expect((await service.api.get(path)).json).toMatchObject({ status: 400, detail: expect.stringContaining(detail) });
});

// It is last, because it removes the index.
test("a list by the provider's id is not ready until its index can be read", async () => {
  const GlobalSecondaryIndexUpdates = [{ Delete: { IndexName: 'provider' } }];
  await service.database.client.send(
    new UpdateTableCommand({ TableName: TABLE_NAMES.paymentsTable, GlobalSecondaryIndexUpdates }),
  );
  const list = async () => (await service.api.get(`/payments?providerId=${payments[0].providerId}`)).json;
  await eventually(list).toMatchObject({ status: 503, code: 'list_not_ready' });
});
