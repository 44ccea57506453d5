import { type Provider, ProviderError, type ProviderSource } from '../../payments/index.js';
import type { Database } from '../../shared/database.js';
import { modeOfStripeKey, type Settings } from './settings.js';
import { createStripeAccess, type StripeAccess } from './stripe-access.js';

/** The deployment's provider. Its code loads on first use, so a read does not pay for it. */
export const lazyProvider = (settings: Settings, database: Database, access?: StripeAccess): ProviderSource =>
  settings.mode === 'sandbox'
    ? lazySandbox(settings, database)
    : lazyStripe(settings, access ?? createStripeAccess(settings));

function lazySandbox({ sandboxTable = '', sandboxUrl }: Settings, database: Database): ProviderSource {
  return {
    async connect() {
      const { SandboxProvider } = await import('../../payments/providers/sandbox/sandbox-provider.js');
      return new SandboxProvider(database, sandboxTable, sandboxUrl);
    },
    invalidate() {},
  };
}

const loadStripe = () => import('../../payments/providers/stripe/stripe-provider.js');

function lazyStripe({ mode, stripeApiUrl: apiUrl }: Settings, { secret, agent }: StripeAccess): ProviderSource {
  let sdk: ReturnType<typeof loadStripe> | undefined;
  let loaded: { provider: Provider; secretKey: string } | undefined;
  return {
    async connect(deadline) {
      // The handshake goes on while the secret is read and the SDK loads.
      agent.preconnect();
      sdk ??= loadStripe();
      const [secretKey = '', { StripeProvider }] = await Promise.all([secret.read(deadline), sdk]);
      if (loaded?.secretKey === secretKey) return loaded.provider;
      if (modeOfStripeKey(secretKey) !== mode) {
        throw new ProviderError('credentials', `Stripe's secret key is missing, or is not a ${mode} mode key.`);
      }
      loaded = { provider: new StripeProvider({ secretKey, apiUrl, httpAgent: agent }), secretKey };
      return loaded.provider;
    },
    invalidate: () => secret.invalidate(),
  };
}
