import { bytesOf, headerOf } from '../../idempotency/internal.js';
import { followNotice } from '../../payments/index.js';
import { json, problem } from '../contract/responses.js';
import { Secret } from '../runtime/secret.js';
import { type Endpoint, endpoint } from './endpoint.js';

export const stripeWebhookEndpoint: Endpoint = (runtime) => {
  const { mode, webhookSecret, webhookSecretId } = runtime.settings;
  const signingSecrets = new Secret(webhookSecret, webhookSecretId);

  return endpoint('stripeWebhook', async ({ event: request, log, ...services }) => {
    const signature = headerOf(request, 'stripe-signature');
    // Stripe always signs, so a request with no signature is a stranger's and no sign of a wrong secret.
    const refuse = (code: 'webhook_not_configured' | 'webhook_signature_invalid') => {
      if (signature && mode !== 'sandbox') log.measure('RefusedWebhooks');
      return problem(code);
    };
    // Thin and snapshot events come from separate destinations, and each of those has a secret of its own.
    const secrets = mode === 'sandbox' ? undefined : (await signingSecrets.read(services.deadline))?.match(/[^\s,]+/g);
    if (!secrets) return refuse('webhook_not_configured');
    const { readEvent } = await import('../../payments/providers/stripe/stripe-events.js');
    const event = readEvent(bytesOf(request), signature ?? '', secrets);
    if (!event) return refuse('webhook_signature_invalid');

    const isOtherMode = event.livemode !== undefined && event.livemode !== (mode === 'live');
    log.add({ eventId: event.id, eventType: event.type });
    if (isOtherMode) log.add({ recorded: 'foreign' });
    else log.add({ recorded: event.notice ? await followNotice(services, event.notice) : 'ignored' });
    return json(200, { received: true });
  })(runtime);
};
