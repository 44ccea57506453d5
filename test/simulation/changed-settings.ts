import { StripeModel } from '../support/stripe-model.js';
import { HOUR, MINUTE, SECOND } from './scheduler.js';

// How long a process may go on with a secret that it has read, by a clock that stood still for a while.
const SECRET_CACHE_MS = 15 * MINUTE;

/** What an operator may do while requests are under way. Each returns when all is as it should be again. */
const CHANGES = {
  lowerShards: (service) => service.deploy({ shards: 1 }),
  newDeploymentId: (service) => service.deploy({ deploymentId: 'second' }),
  rotatedSecret({ stripe, secrets }) {
    secrets.stripe = stripe.secretKey = 'sk_test_rotated';
  },
  async otherAccountsSecret({ world, stripe, secrets, accounts }, lastsMs) {
    secrets.stripe = accounts[1].secretKey;
    await world.scheduler.sleep(lastsMs);
    secrets.stripe = stripe.secretKey;
  },
};

export const pickChange = (random) => (random.chance(0.2) ? random.pick(Object.keys(CHANGES)) : undefined);

export function planChange(service, change) {
  const { world } = service;
  const { random } = world;
  const delayMs = random.between(0, random.pick([30 * SECOND, 10 * MINUTE, 26 * HOUR]));
  const lastsMs = random.pick([15 * MINUTE, 2 * HOUR]);
  if (change === 'otherAccountsSecret') {
    service.accounts.push(new StripeModel({ now: service.stripe.now, secretKey: 'sk_test_other', name: 'other' }));
  }
  world.count(change);
  service.settingsAreRightAtMs = world.nowMs + delayMs + lastsMs + SECRET_CACHE_MS;
  world.scheduler.after(delayMs, () => {
    world.trace(() => `The operator: ${change}`);
    CHANGES[change](service, lastsMs);
  });
}
