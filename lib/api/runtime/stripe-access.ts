import { Secret, type SecretReader } from './secret.js';
import type { Settings } from './settings.js';
import { createStripeAgent, type StripeAgent } from './stripe-agent.js';

/** What a call to Stripe must wait for. Neither part needs Stripe's SDK, so both can start before it has loaded. */
export interface StripeAccess {
  readonly secret: Secret;
  readonly agent: StripeAgent;
}

export const createStripeAccess = (
  { secretKey, secretKeyId, stripeApiUrl }: Settings,
  reader?: SecretReader,
): StripeAccess => ({
  secret: new Secret(secretKey, secretKeyId, reader),
  agent: createStripeAgent(stripeApiUrl),
});
