import { expect, test } from 'vitest';
import { deployRelease } from '../format/released-service.js';
import { ORDER } from '../support/runner.js';
import { summaryOf, useShop } from './shop.js';

const shop = useShop();

test('what both earlier releases stored is in the right months, also if it changes before the migration', async () => {
  const { ledger } = shop;
  const [first, second] = [await deployRelease(shop, 1), await deployRelease(shop, 2)];
  const pay = async (api, fields) => (await api.pay(undefined, { ...ORDER, ...fields })).json;
  const disputeOf = ({ providerId }) => ledger.addDispute(ledger.byId.get(providerId));
  const refundOf = async (api, { id }, amount) => (await api.refund(id, { amount })).json;

  shop.goTo('2027-01-20T12:00Z');
  await refundOf(first, await pay(first), 11);
  const [refunded, contested, disputedLater] = [await pay(second), await pay(second), await pay(second)];
  const authorized = await pay(second, { captureMethod: 'manual' });
  const [failsBefore, failsAfter] = [await refundOf(second, refunded, 22), await refundOf(second, refunded, 33)];
  shop.goTo('2027-02-20T12:00Z');
  await second.capture(authorized.id, { amount: 44 });
  await second.notify(ledger.setStatus(failsBefore.providerId, 'failed'));
  const dispute = disputeOf(contested);
  await second.notify(dispute);
  shop.goTo('2027-03-20T12:00Z');
  await second.notify(ledger.setStatus(dispute.id, 'won'));
  await second.settle();

  // The lists that release 0.2 made whole stay ready.
  expect((await shop.api.get('/payments?customer=cus_1')).status).toBe(200);
  await shop.api.notify(ledger.setStatus(failsAfter.providerId, 'failed'));
  await shop.api.notify(disputeOf(disputedLater));
  shop.goTo('2027-04-02T12:00Z');
  const months = ['2027-01', '2027-02', '2027-03', '2027-04'];
  for (const pass of ['started by the export', 'second']) {
    for (const [index, month] of months.slice(0, -1).entries()) {
      const moved = ledger.movedBetween(Date.parse(month), Date.parse(months[index + 1]));
      expect(summaryOf(await shop.movementsOf(month)), `${month}, ${pass}`).toEqual(summaryOf(moved));
    }
    shop.pass(3600_000);
    await shop.api.settle();
  }
  expect(ledger.movements).toHaveLength(13);
  expect(await shop.verify('2027-01', '2027-03')).toMatchObject({ code: 0, differences: [] });
});
