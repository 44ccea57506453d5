import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { newIdempotencyKey } from '../../lib/client/index.js';
import { summaryOf, useShop } from './shop.js';

const shop = useShop();
const { client } = shop;
const NEEDS_3DS = 'pm_card_authenticationRequired';

const checkout = (reference, amount, fields = {}, options = {}) =>
  client.payOrder({ reference, amount, currency: 'usd', paymentMethod: 'pm_card_visa', ...fields }, options);
const authorize = (reference, amount) => checkout(reference, amount, { captureMethod: 'manual' });
const atStripe = ({ providerId }) => shop.ledger.byId.get(providerId);

async function returnTwiceAtOnce(payment, reference, amount) {
  const clicks = await Promise.allSettled([1, 2].map(() => client.createRefund(payment.id, { reference, amount })));
  const [refund, ...others] = clicks.flatMap(({ value }) => value ?? []);
  const conflicts = clicks.flatMap(({ reason }) => reason ?? []);
  expect([others, conflicts]).toMatchObject([[], [{ code: 'reference_in_use', refundId: refund.id }]]);
  return refund;
}

test("two months of a shop match Stripe's ledger to the cent, and the first does not change", async () => {
  const { ledger, api } = shop;
  shop.goTo('2027-01-05T10:00Z');
  const [returned, disputed, contested] = [
    await checkout('000417', 4999),
    await checkout('disputed', 12_050),
    await checkout('contested', 7000, { currency: 'jpy' }),
  ];
  await expect(checkout('declined', 900, { paymentMethod: 'pm_card_visa_chargeDeclined' })).rejects.toThrow();
  await checkout('another card', 2500, { paymentMethod: NEEDS_3DS });
  await checkout('another card', 2500);

  shop.goTo('2027-01-20T10:00Z');
  const bouncing = await returnTwiceAtOnce(returned, 'return 1', 1001);
  await api.notify(ledger.addDispute(atStripe(contested)));
  await api.notify(ledger.addDispute(atStripe(returned), { status: 'warning_needs_response' }));

  shop.goTo('2027-01-30T10:00Z');
  const [shippedLate, shippedInOutage] = [await authorize('late', 10_000), await authorize('outage 1', 3000)];
  await client.capturePayment((await authorize('early', 8000)).id, { amount: 6001 });
  await client.cancelPayment((await authorize('never shipped', 500)).id);

  // Stripe does the work and fails to respond, and sends no webhook until February.
  shop.goTo('2027-01-31T23:50Z');
  const [before, after] = [
    await checkout('3DS in January', 1234, { paymentMethod: NEEDS_3DS }),
    await checkout('3DS in February', 4321, { paymentMethod: NEEDS_3DS }),
  ];
  ledger.finishAction(before.providerId);
  const captureKey = newIdempotencyKey();
  ledger.serverErrors.push({ when: 'after', on: 'confirm' }, { when: 'after', on: 'capture' });
  ledger.serverErrors.push({ when: 'instead', on: 'confirm' });
  const reads = shop.stripeFaults.inject('down', { on: ({ operation }) => operation.startsWith('GET') });
  const outage = [
    await api.pay(undefined, { reference: 'outage 2', amount: 777, currency: 'usd', paymentMethod: 'pm_card_visa' }),
    await api.pay(undefined, { reference: 'outage 3', amount: 888, currency: 'usd', paymentMethod: 'pm_card_visa' }),
    await api.capture(shippedInOutage.id, { amount: 2999 }, captureKey),
  ];
  expect(outage.map(({ status }) => status)).toEqual([503, 503, 503]);

  shop.goTo('2027-02-01T00:40Z');
  reads.release();
  await api.notify(atStripe(before));
  await api.notify(ledger.finishAction(after.providerId));
  await client.capturePayment(shippedInOutage.id, { amount: 2999 }, { idempotencyKey: captureKey });
  await checkout('outage 2', 777);
  await checkout('outage 3', 888);

  shop.goTo('2027-02-01T08:00Z');
  const exportJanuary = () => shop.exportText('movements', 'january.csv', '--from', '2027-01', '--to', '2027-01');
  const january = await exportJanuary();

  shop.goTo('2027-02-02T10:00Z');
  await client.capturePayment(shippedLate.id, { amount: 7550 });
  await expect(client.createRefund(returned.id, { reference: 'return 1', amount: 1001 })).rejects.toThrow();
  await api.notify(ledger.setStatus(bouncing.providerId, 'failed'));
  await returnTwiceAtOnce(returned, 'return 1', 1001);
  await api.notify(ledger.addRefund(atStripe(shippedLate), { amount: 50 }));

  // Only the reconciler hears of these.
  shop.goTo('2027-02-10T10:00Z');
  ledger.setStatus(atStripe(contested).disputes[0].id, 'won');
  const dispute = ledger.addDispute(atStripe(disputed));
  shop.goTo('2027-02-10T11:00Z');
  await api.reconcile();
  shop.goTo('2027-02-25T10:00Z');
  await api.notify(ledger.setStatus(dispute.id, 'lost'));

  shop.goTo('2027-03-01T08:00Z');
  await checkout('March', 100);
  const months = [
    ['2027-01', '2027-02', { JPY: '0', USD: '295.59' }],
    ['2027-02', '2027-03', { JPY: '7000', USD: '6.59' }],
  ];
  for (const [month, next, netByCurrency] of months) {
    const moved = ledger.movedBetween(Date.parse(month), Date.parse(next));
    expect(summaryOf(await shop.movementsOf(month))).toEqual(summaryOf(moved));
    const { code, differences, totals } = await shop.verify(month);
    expect([code, differences]).toEqual([0, []]);
    expect(totals.map(({ currency, net }) => [currency, net])).toEqual(
      Object.entries(netByCurrency).flatMap((entry) => [entry, entry]),
    );
  }
  expect((await exportJanuary()).split('\r\n').sort()).toEqual(january.split('\r\n').sort());
  expect(
    parse(january, { bom: true, columns: true }).filter(({ paymentId }) => paymentId === returned.id),
  ).toMatchObject([
    { type: 'capture', amount: '49.99', reference: "'000417", refundId: '' },
    { type: 'refund', amount: '-10.01', reference: "'000417", refundId: bouncing.id, refundReference: 'return 1' },
  ]);
});
