import { randomUUID } from 'node:crypto';
import { beforeAll, expect, test } from 'vitest';
import { importRelease, RELEASES } from '../support/releases.js';
import { eventually, useService } from '../support/service.js';

// A shop that copied the released recipe and has not upgraded its client, against today's API.
const service = useService();
let shop;

beforeAll(async () => {
  const { Shop, PaymentsClient } = await importRelease(RELEASES[2], 'docs/recipes/checkout.ts', 'lib/client/index.ts');
  shop = new Shop(new PaymentsClient({ url: service.api.url }), async (name) => name);
});

const newOrder = () => ({ id: randomUUID(), totalCents: 1000 });
const intentsOf = ({ id }) => service.ledger.intents.filter(({ metadata }) => Object.values(metadata).includes(id));

async function expectShippedForOneCharge(order, payment) {
  expect(await shop.isReadyToShip(payment.id)).toBe(true);
  await shop.ship(payment.id, 800);
  const holdingMoney = intentsOf(order).filter((intent) => intent.amount_received + intent.amount_capturable > 0);
  expect(holdingMoney).toMatchObject([{ amount_received: 800 }]);
  return holdingMoney[0];
}

test.for(['after', 'instead', 'later', 'halfway'])(
  "one charge after Stripe's 500 (%s), and one refund",
  async (when) => {
    const order = newOrder();
    service.ledger.serverErrors.push(when);
    const payment = await shop.checkout(order, 'pm_card_visa');
    service.ledger.deferred.pop()?.();
    const intent = await expectShippedForOneCharge(order, payment);
    for (const _click of [1, 2]) await shop.acceptReturn(payment.id, order.id, 300);
    expect(intent.refunds).toMatchObject([{ amount: 300 }]);
  },
);

test('a second tab, while the first is still at Stripe, gets the same payment', async () => {
  const order = newOrder();
  const confirm = service.stripeFaults.inject('hold', { on: ({ operation }) => operation.endsWith('/confirm') });
  const first = shop.checkout(order, 'pm_card_visa');
  await confirm.hit;
  const second = shop.checkout(order, 'pm_card_visa');
  await eventually(() => service.api.output).toContain('reference_in_use');
  confirm.release();
  expect((await second).id).toBe((await first).id);
  await expectShippedForOneCharge(order, await second);
});

test('a second card pays after a decline', async () => {
  const order = newOrder();
  await expect(shop.checkout(order, 'pm_card_visa_chargeDeclined')).rejects.toMatchObject({ code: 'payment_declined' });
  await expectShippedForOneCharge(order, await shop.checkout(order, 'pm_card_visa'));
});

test('a second card ends an open 3-D Secure, whose tab then pays nothing', async () => {
  const order = newOrder();
  const open = await shop.checkout(order, 'pm_card_authenticationRequired');
  const payment = await shop.checkout(order, 'pm_card_visa');
  service.ledger.finishAction(open.providerId);
  await expectShippedForOneCharge(order, payment);
});
