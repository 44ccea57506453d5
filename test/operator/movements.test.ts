import { BatchWriteCommand, DeleteCommand } from '@aws-sdk/lib-dynamodb';
import { describe, expect, test } from 'vitest';
import { CLOSES_AFTER_MS } from '../../lib/payments/index.js';
import { hexTime } from '../../lib/shared/ids.js';
import { ORDER } from '../support/runner.js';
import { TABLE_NAMES } from '../support/service.js';
import { stripeError } from '../support/stripe-model.js';
import { summaryOf, useShop } from './shop.js';

const NEEDS_3DS = { paymentMethod: 'pm_card_authenticationRequired' };
const brief = (rows) => rows.map(({ type, amount }) => `${type} ${amount}`);

// Each test has months of its own, later than those of the test before it.
describe('export movements', () => {
  const shop = useShop();
  const pay = async (fields) => (await shop.api.pay(undefined, { ...ORDER, ...fields })).json;
  async function pagesOf(month, limit) {
    const pages = [];
    for (let cursor = ''; cursor !== null; cursor = pages.at(-1).nextCursor) {
      const path = `/movements?createdFrom=${month}&createdTo=${month}&limit=${limit}&cursor=${cursor}`;
      pages.push((await shop.api.send('GET', path)).json);
    }
    return pages;
  }
  async function expectSameInApi(month) {
    const byId = (rows) => rows.sort((a, b) => (a.id < b.id ? -1 : 1));
    const exported = byId((await shop.movementsOf(month)).map(({ tenant, ...row }) => row));
    for (const limit of [1, 3, 100]) {
      const pages = await pagesOf(month, limit);
      expect(Math.max(...pages.map(({ data }) => data.length))).toBeLessThanOrEqual(limit);
      expect(byId(pages.flatMap(({ data }) => data))).toEqual(exported);
    }
  }

  test('a capture, and a lost dispute, are in the month in which the money moved', async () => {
    shop.goTo('2027-01-30T12:00Z');
    const [authorized, paid] = [await pay({ captureMethod: 'manual' }), await pay({ amount: 500 })];
    shop.goTo('2027-02-01T00:01Z');
    expect(brief(await shop.movementsOf('2027-01'))).toEqual(['capture 500']);
    shop.goTo('2027-02-02T12:00Z');
    await shop.api.capture(authorized.id, { amount: 1500 });
    shop.goTo('2027-03-10T12:00Z');
    const dispute = shop.ledger.addDispute(shop.ledger.byId.get(paid.providerId));
    await shop.api.notify(shop.ledger.setStatus(dispute.id, 'lost'));

    expect(brief(await shop.movementsOf('2027-01'))).toEqual(['capture 500']);
    expect(brief(await shop.movementsOf('2027-02'))).toEqual(['capture 1500']);
    expect(await shop.movementsOf('2027-03')).toMatchObject([
      { type: 'dispute', amount: -500, currency: 'usd', paymentId: paid.id, providerId: dispute.id },
    ]);
  });

  test('a late webhook counts in its own month until that is exported, and then in the month that it arrives', async () => {
    shop.goTo('2027-04-30T23:00Z');
    const payments = [];
    for (const amount of [100, 200, 300]) payments.push(await pay({ ...NEEDS_3DS, amount }));
    const intents = payments.map(({ providerId }) => shop.ledger.finishAction(providerId));
    shop.goTo('2027-05-01T06:00Z');
    // The API's list closes nothing, so April still takes the first payment.
    expect(await pagesOf('2027-04', 10)).toEqual([{ data: [], nextCursor: null }]);
    await shop.api.notify(intents[0]);
    // This one is planned before the export, and written after it.
    const write = shop.storeFaults.inject('hold', { on: 'TransactWriteItems' });
    const held = shop.api.notify(intents[1]);
    await write.hit;
    const april = await shop.movementsOf('2027-04');
    write.release();
    await held;
    shop.goTo('2027-05-03T06:00Z');
    await shop.api.notify(intents[2]);
    await shop.api.notify(shop.ledger.addDispute(intents[2], { status: 'warning_needs_response' }));

    shop.goTo('2027-06-01T06:00Z');
    expect(brief(april)).toEqual(['capture 100']);
    expect(await shop.movementsOf('2027-04')).toEqual(april);
    const movedAt = expect.stringMatching(/^2027-04-30T23:00/);
    expect(await shop.movementsOf('2027-05')).toMatchObject([
      { amount: 200, movedAt, at: expect.stringMatching(/^2027-05-01T06/) },
      { amount: 300, movedAt, at: expect.stringMatching(/^2027-05-03T06/) },
    ]);
    expect(await shop.movementsOf('2027-04', '2027-05')).toHaveLength(3);
    for (const month of ['2027-04', '2027-05']) {
      await expectSameInApi(month);
      const { code, differences } = await shop.verify(month);
      expect([code, differences.map(({ kind }) => kind)]).toEqual([0, ['otherPeriod', 'otherPeriod']]);
    }
  });

  test('a period that has not ended stays open, and one that has just ended waits for its last writes', async () => {
    shop.goTo('2027-07-31T23:59:58Z');
    const { stderr } = await shop.run('export', 'movements', '--from', '2027-07', '--output', '/dev/null');
    expect(stderr).toContain('has not ended');
    shop.pass(Date.parse('2027-08-01') + CLOSES_AFTER_MS - 500 - Date.now());
    await shop.movementsOf('2027-07');
    expect(Date.now() + 5).toBeGreaterThanOrEqual(Date.parse('2027-08-01') + CLOSES_AFTER_MS);
  });

  test('an inquiry moves nothing until it escalates, and each turn of a dispute is a row', async () => {
    shop.goTo('2027-09-01T12:00Z');
    const intent = shop.ledger.byId.get((await pay({ amount: 700 })).providerId);
    const dispute = shop.ledger.addDispute(intent, { status: 'warning_needs_response' });
    for (const status of ['warning_under_review', 'needs_response', 'under_review', 'won', 'won', 'lost', 'won']) {
      shop.pass(3600_000);
      await shop.api.notify(shop.ledger.setStatus(dispute.id, status));
    }
    const turn = ['dispute -700', 'dispute_reversal 700'];
    expect(brief(await shop.movementsOf('2027-09')).sort()).toEqual(['capture 700', ...turn, ...turn].sort());
  });

  test("a month is read from every shard there has been, and no other month's items are read", async () => {
    shop.goTo('2027-10-01T12:00Z');
    const sharded = shop.deploy({ shards: 4 });
    for (let count = 0; count < 8; count++) await sharded.refund((await sharded.pay()).json.id, { amount: 1 });
    await sharded.settle();
    shop.goTo('2027-11-01T12:00Z');
    await pay();
    const callsBefore = shop.storeFaults.calls.length;
    const rows = await shop.movementsOf('2027-10');
    expect(summaryOf(rows)).toEqual(summaryOf(shop.ledger.movedBetween(Date.parse('2027-10'), Date.parse('2027-11'))));
    expect(rows).toHaveLength(16);
    const calls = shop.storeFaults.calls.slice(callsBefore);
    expect(calls.filter(({ operation, body }) => operation === 'Scan' || body.includes('Filter'))).toEqual([]);
    await expectSameInApi('2027-10');
  });

  test("the API pages through one moment's movements, and reads a bounded part of other tenants' for a page", async () => {
    shop.goTo('2027-12-01T12:00Z');
    await pay();
    const { tenant: own, ...capture } = (await shop.movementsOf('2027-12'))[0];
    const rows = Array.from({ length: 1105 }, (_, index) => {
      const [tenant, movedAtMs] = [index < 1100 ? 'other' : own, Date.parse('2028-01') + Math.min(index, 1100)];
      const { at, movedAt, ...facts } = { ...capture, id: `mov_${String(9999 - index).padStart(22, '0')}` };
      const movement = { ...facts, tenant, movedAtMs, recordedAtMs: movedAtMs };
      const keys = { pk: `movements#${tenant}#${index}`, sk: 'a', checkShard: 'test#moved#0' };
      return { PutRequest: { Item: { ...keys, checkAt: hexTime(movedAtMs), format: 3, movement } } };
    });
    for (let start = 0; start < rows.length; start += 25) {
      const RequestItems = { [TABLE_NAMES.paymentsTable]: rows.slice(start, start + 25) };
      await shop.database.documents.send(new BatchWriteCommand({ RequestItems }));
    }
    const pages = await pagesOf('2028-01', 2);
    expect(pages.map(({ data }) => data.length)).toEqual([0, 2, 2, 1]);
    expect(new Set(pages.flatMap(({ data }) => data.map(({ id }) => id))).size).toBe(5);
    expect(pages[0].nextCursor).toMatch(/^[0-9a-f]{24}$/);
    expect((await shop.api.send('GET', '/movements?cursor=pay_1')).json.detail).toContain('cursor');
  });
});

describe('verify', () => {
  const shop = useShop();
  const pay = async (fields) => (await shop.api.pay(undefined, { ...ORDER, ...fields })).json;

  test('finds no difference through 429s, short pages, payouts, other systems and cleared labels', async () => {
    const { ledger } = shop;
    shop.goTo('2027-01-10T12:00Z');
    const [cleared, partial] = [await pay(), await pay({ captureMethod: 'manual', currency: 'eur' }), await pay()];
    shop.pass(60_000);
    await shop.api.capture(partial.id, { amount: 1000 });
    await pay({ paymentMethod: 'pm_card_visa_chargeDeclined' });
    const intent = ledger.byId.get(cleared.providerId);
    intent.metadata = ledger.byId.get(intent.latest_charge).metadata = {};
    await shop.api.notify(ledger.addRefund(intent, { amount: 300 }));
    await shop.api.notify(ledger.addDispute(intent, { amount: 20 }));
    ledger.addRefund(ledger.addIntent({}), { amount: 100 });
    ledger.addBalanceTransaction({ reporting_category: 'payout', amount: -5, source: null });
    shop.pass(60_000);
    ledger.largestPage = 2;
    ledger.readErrors.push(stripeError(429, { code: 'rate_limit' }));

    const { code, lines } = await shop.run('verify', '--from', '2027-01');
    expect([code, ...lines.slice(1).map((line) => line.replace(/ +/g, ' '))]).toEqual([
      0,
      ...['here', 'provider'].map((source) => `EUR ${source} 1 10.00 0 0.00 0.00 10.00`),
      ...['here', 'provider'].map((source) => `USD ${source} 2 39.98 1 3.00 0.20 36.78`),
      'Differences: 0',
    ]);
  });

  test('names every kind of difference once, and repairs what was not recorded', async () => {
    const { ledger } = shop;
    shop.goTo('2027-02-10T12:00Z');
    const [unheard, deleted, copied, unknown, changed] = [
      await pay(NEEDS_3DS),
      await pay(),
      await pay(),
      await pay(),
      await pay(),
    ];
    ledger.finishAction(unheard.providerId);
    const { pk, sk } = (await shop.records()).find(({ id }) => id === deleted.id);
    await shop.database.documents.send(new DeleteCommand({ TableName: TABLE_NAMES.paymentsTable, Key: { pk, sk } }));
    const intent = ledger.byId.get(copied.providerId);
    const second = ledger.addIntent({ metadata: intent.metadata });
    const [refund, dispute] = [ledger.addRefund(intent, { amount: 200 }), ledger.addDispute(intent)];
    for (const { providerId } of [unknown, changed]) {
      const { latest_charge: charge } = ledger.byId.get(providerId);
      ledger.balanceTransactions.splice(
        ledger.balanceTransactions.findIndex(({ source }) => source === charge),
        1,
      );
    }
    ledger.byId.delete(unknown.providerId);
    ledger.byId.get(changed.providerId).amount_received = 5;
    shop.pass(60_000);

    const { code, differences } = await shop.verify('2027-02');
    expect([code, differences.map(({ kind, id, providerId }) => `${kind} ${id} ${providerId}`).sort()]).toEqual([
      1,
      [
        `changed ${changed.id} ${changed.providerId}`,
        `duplicate ${copied.id} ${second.id}`,
        `notAtProvider ${unknown.id} ${unknown.providerId}`,
        `notRecorded ${unheard.id} ${unheard.providerId}`,
        `notRecorded ${deleted.id} ${deleted.providerId}`,
        `notRecorded ${copied.id} ${dispute.id}`,
        `notRecorded null ${refund.id}`,
      ].sort(),
    ]);

    await shop.run('verify', '--from', '2027-02', '--repair');
    shop.pass(1000);
    const kinds = (await shop.verify('2027-02')).differences.map(({ kind }) => kind);
    expect(kinds.sort()).toEqual(['changed', 'duplicate', 'notAtProvider']);
  });
});
