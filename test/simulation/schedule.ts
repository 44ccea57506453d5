import { pickChange, planChange } from './changed-settings.js';
import { startOutsideEvents } from './outside-events.js';
import { checkPromises, differencesOf, unresolvedOf } from './promises.js';
import { Purchase } from './purchase.js';
import { HOUR, MINUTE, SECOND } from './scheduler.js';
import { Service } from './service.js';
import { playSteps } from './steps.js';
import { randomTrouble } from './stripe-trouble.js';
import { World } from './world.js';

const RACES = [
  ['create', 'confirm', 'cancel'],
  ['confirm', 'cancel'],
  ['capture', 'refund'],
];
const LATE_RETURN = ['cancel'];

/** Runs the schedule of one seed, and returns the promises that it broke. */
export async function runSchedule(seed, { otherPayments = 0, soughtPromise, ...options }) {
  const world = new World(seed, options);
  const { random } = world;
  world.faultRate = random.pick([0.03, 0.1, 0.2, 0.35]);
  world.maxSkewMs = random.pick([0, 2 * SECOND, 4 * MINUTE]);
  world.dynamoDB.lagMs = random.pick([0, SECOND, MINUTE]);
  if (random.chance(0.1)) {
    await world.run(() => playSteps(world));
    return world.violations;
  }
  // No schedule of payments can break that promise, so a search for it saves their time.
  if (soughtPromise === 'repeated step') return [];
  if (random.chance(0.45)) world.race = random.chance(0.1) ? LATE_RETURN : random.pick(RACES);
  const change = world.race ? undefined : pickChange(random);
  const shards = change === 'lowerShards' ? 2 : 1;
  const past = change || random.chance(0.95) ? await pastOf(shards) : undefined;
  await world.run(() => playPayments(world, { change, shards, past, otherPayments }));
  return world.violations;
}

const pasts = new Map();

/** The table of a deployment whose reconciler has run. It is made once, because a first run reads a week of lists. */
async function pastOf(shards) {
  if (!pasts.has(shards)) {
    const world = new World(0);
    const service = new Service(world, { shards });
    addEarlierPayment(service);
    await world.run(async () => {
      await reconcileFully(service);
      // The migration of older records has nothing to do, but must have found that out.
      for (let passes = 0; passes < 2; passes++) await service.settle().then(() => world.scheduler.sleep(30 * MINUTE));
    });
    pasts.set(shards, { items: [...world.dynamoDB.tables.payments.items.values()], endsAtMs: world.nowMs });
  }
  return pasts.get(shards);
}

const addEarlierPayment = ({ stripe }) => stripe.addIntent({ description: 'foreign' }, stripe.now() - HOUR);

async function playPayments(world, { change, shards, past, otherPayments }) {
  const { scheduler, random } = world;
  const service = new Service(world, { shards, ttlSeconds: random.pick([3600, 86400]) });
  addEarlierPayment(service);
  if (past) {
    for (const Item of past.items) await world.dynamoDB.send({ input: { TableName: 'payments', Item } });
    await scheduler.sleepUntil(past.endsAtMs + 2 * MINUTE);
  }

  const startMs = world.nowMs;
  for (let count = 0; count < otherPayments; count++) service.stripe.addIntent({}, startMs + count * 100);
  world.healedAtMs = startMs + (world.race ? 3 * MINUTE : random.pick([2 * MINUTE, HOUR, 30 * HOUR]));
  service.pageLatencyMs = random.pick([0, 350, 350, 2000]);
  service.troubleFor = randomTrouble(service);
  service.stripe.keysKeptMs = random.pick([24, 24, 24, 30]) * HOUR;
  service.stripe.rateLimit = random.pick([25, 25, 25, 2]);
  scheduler.after(world.healedAtMs - startMs, () => (service.stripe.rateLimit = 25));
  if (change) planChange(service, change);
  service.stripe.confirmLimit = random.pick([2, 50, 50, 50]);
  const hasReferences = random.chance(0.6);
  // Without references, a charge on a canceled intent is no second charge, so no check has to excuse one.
  startOutsideEvents(service, !hasReferences && random.chance(0.3));
  if (random.chance(0.6)) startBackgroundTasks(service);

  const users = !world.race && random.chance(0.4) ? ['ann', 'bob'] : ['ann'];
  const purchases = users.map((user) => new Purchase(service, user, 'order', hasReferences));
  await Promise.all(
    purchases.map((purchase) => (world.race === LATE_RETURN ? purchase.playLateReturn() : purchase.play())),
  );

  await checkAbandonedAreSettled(service);
  await letEverythingEnd(service, startMs);
  await checkPromises(service, purchases);
}

/**
 * Nearly all of the scheduled runs would find nothing to do, so only a few take place: some at any time, and some
 * after a request has failed. Schedules without these show that requests do not depend on them.
 */
function startBackgroundTasks(service) {
  const { scheduler, random } = service.world;
  const runSoon = (task, soonMs) => scheduler.after(random.between(0, random.pick([soonMs, 30 * HOUR])), task);
  for (let runs = random.between(0, 2); runs > 0; runs--) runSoon(() => service.reconcile(), MINUTE);
  service.referee.onUnresolved = () => {
    if (random.chance(0.3)) runSoon(() => service.settle(), 20 * MINUTE);
    if (random.chance(0.05)) scheduler.after(15 * MINUTE, () => service.reconcile());
  };
}

/** Once nothing fails and nobody retries, no payment is `unresolved` 20 minutes later, by a clock that is right. */
async function checkAbandonedAreSettled(service) {
  const { world } = service;
  const { scheduler } = world;
  await scheduler.sleepUntil(Math.max(world.healedAtMs, service.settingsAreRightAtMs));
  await scheduler.sleep(18 * MINUTE + 2 * world.maxSkewMs);
  for (let runs = 0; runs < 2 && unresolvedOf(service, 'payment').length > 0; runs++) {
    await Promise.all([service.settle(), scheduler.sleep(MINUTE)]);
  }
  const [payment] = unresolvedOf(service, 'payment');
  world.require(!payment, 'unsettled payment', () => `${payment.id} is still unresolved`);
}

async function letEverythingEnd(service, startMs) {
  const { world, referee } = service;
  const { scheduler } = world;
  while (world.nowMs <= service.quietAtMs) await scheduler.sleepUntil(service.quietAtMs + MINUTE);
  // By then every scan has passed over everything, and every check has fallen due.
  const hadServerError = referee.requests.some((request) => request.hasStoredServerError);
  await scheduler.sleep(hadServerError ? 48 * HOUR : Math.min(48 * HOUR, (world.nowMs - startMs) / 2 + 30 * MINUTE));
  // A refund that is listed before its payment is set aside until the next run.
  for (let runs = 0; runs === 0 || (runs < 3 && differencesOf(service)); runs++) {
    await service.settle();
    await reconcileFully(service);
    await scheduler.sleep(15 * MINUTE);
  }
}

async function reconcileFully(service) {
  const { world, functions } = service;
  for (let runs = 0, isCutShort = true; isCutShort && runs < 30; runs++) {
    const startMs = world.nowMs;
    await service.reconcile();
    isCutShort = world.nowMs - startMs > 0.8 * functions.reconcile.timeoutMs;
  }
}
