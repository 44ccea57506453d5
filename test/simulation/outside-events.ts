import { eventAbout, thinEventAbout } from '../support/stripe-model.js';
import { isLive } from './referee.js';
import { HOUR, MINUTE, SECOND } from './scheduler.js';

// What a shopper does with a client secret, perhaps in a tab that has been open for hours.
const SHOPPER_STORIES = [[], ['pass'], ['pass'], ['fail'], ['fail', 'pass'], ['fail', 'fail', 'pass']];

/** Sets going what happens at Stripe without us: banks, shoppers, the dashboard, other systems, and webhooks. */
export function startOutsideEvents(service, mayBreakItsWord) {
  const { world, referee, stripe } = service;
  const { scheduler, random } = world;
  const webhookChance = random.pick(world.race ? [0, 1, 1] : [0, 0, 0.5, 1]);
  const toEvent = random.pick([eventAbout, thinEventAbout]);
  const tidyingChance = random.pick([0, 0, 0.1, 0.5]);
  const withShoppers = new Set();
  const someTimeMs = () => world.someTimeMs(5 * SECOND, MINUTE, 3 * HOUR);

  /** Does the actions one after another, with some time before each. */
  function later(action, ...rest) {
    if (!action) return;
    const delayMs = someTimeMs();
    service.expectChangeAt(world.nowMs + delayMs);
    scheduler.after(delayMs, () => {
      action();
      later(...rest);
    });
  }

  function onIntentChange(intent, account) {
    const { id, status } = intent;
    const ifStill = (action) => () => intent.status === status && action();
    const paid = intent.capture_method === 'manual' ? 'requires_capture' : 'succeeded';
    if (status === 'requires_payment_method' && intent.confirms.length === 0) {
      // Someone tidies the dashboard of intents that look unused. Most are spare ones.
      if (random.chance(tidyingChance)) later(ifStill(() => account.cancel(id)));
    } else if (status === 'processing') {
      later(ifStill(() => account.setStatus(id, random.pick([paid, 'requires_payment_method']))));
    } else if (status === 'requires_capture' && random.chance(0.3)) {
      later(ifStill(random.pick([() => account.expireAuthorization(id), () => account.capture(id, 500)])));
    } else if (status === 'requires_action' && random.chance(0.1)) {
      later(ifStill(() => account.cancel(id)));
    } else if (status === 'succeeded' && random.chance(0.15)) {
      later(() => account.refundedOf(id) + 200 <= intent.amount_received && account.addRefund(intent, { amount: 200 }));
    } else if (status === 'succeeded' && random.chance(0.12)) {
      const move = (next) => () => account.setStatus(intent.disputes[0].id, next);
      later(() => account.addDispute(intent), ...random.pick([[], ['lost'], ['under_review', 'won']]).map(move));
    }
  }

  function onRefundMade({ id, status }, account) {
    const statuses = [...(status === 'pending' ? ['succeeded'] : []), ...random.pick([[], [], ['failed']])];
    later(...statuses.map((next) => () => account.setStatus(id, next)));
  }

  function sendWebhooks(object) {
    for (let copies = random.pick([1, 1, 1, 2]); copies > 0; copies--) {
      if (!random.chance(webhookChance)) continue;
      const payload = toEvent(object, undefined, stripe.currentRequest);
      scheduler.after(random.pick([1, someTimeMs()]), () => service.deliver(payload));
    }
  }

  for (const account of service.accounts) {
    account.onChange = (object) => {
      world.trace(() => `  Stripe: ${object.id} is ${object.status}`);
      service.expectChangeAt(world.nowMs);
      const history = referee.atStripe.onChange(object, account);
      if (history && object.object === 'payment_intent') onIntentChange(object, account);
      if (history?.statuses.length === 1 && object.object === 'refund') onRefundMade(object, account);
      if (account === stripe && (object.description !== 'foreign' || random.chance(0.05))) sendWebhooks(object);
    };
  }

  /** Stripe finishes a 500 by charging an intent that is canceled. It then sends a webhook until one is accepted. */
  service.onLateConfirm = async (intent, account, idempotency_key) => {
    if (!mayBreakItsWord || account !== stripe || intent?.status !== 'canceled') return;
    const paymentId = intent.metadata.idempotent_payments_payment;
    referee.requestOf(paymentId).isBreached = true;
    const wasOver = !isLive(referee.records.get(paymentId));
    referee.atStripe.surprises.push({ object: intent, mustAlarm: () => wasOver });
    world.count('brokenWords');
    const payload = toEvent(stripe.setStatus(intent.id, 'succeeded'), undefined, { id: 'req_late', idempotency_key });
    for (let tries = 1; tries < 12 && (await service.deliver(payload))?.statusCode !== 200; tries++) {
      service.expectChangeAt(world.nowMs + 2 ** tries * MINUTE + MINUTE);
      await scheduler.sleep(2 ** tries * MINUTE);
    }
  };

  service.onClientSecret = (id) => {
    if (withShoppers.has(id)) return;
    withShoppers.add(id);
    const account = service.accounts.find(({ byId }) => byId.has(id));
    later(...random.pick(SHOPPER_STORIES).map((result) => () => account.finishAction(id, result)));
  };

  startOtherSystems(service);
}

/** Other systems' payments and refunds, while our requests are young. Short pages make their lists long. */
function startOtherSystems({ world, stripe }) {
  const { scheduler, random } = world;
  const payments = random.pick([0, 0, 0, 1, 4, 10]);
  stripe.largestPage = 2;
  for (let count = 0; count < payments; count++) {
    scheduler.after(random.between(0, random.pick([30 * SECOND, 4 * MINUTE])), () => {
      const metadata = random.pick([{}, { idempotent_payments_deployment: 'another' }]);
      const status = random.pick(['succeeded', 'succeeded', 'requires_payment_method']);
      const intent = stripe.addIntent({
        description: 'foreign',
        customer: random.pick([null, 'cus_1']),
        status,
        metadata,
      });
      if (status === 'succeeded' && random.chance(0.2)) stripe.addRefund(intent, { amount: 100 });
    });
  }
}
