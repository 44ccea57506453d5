import { setImmediate, setTimeout } from 'node:timers/promises';
import type { Runtime } from './runtime.js';
import { fromEnvironment } from './settings.js';
import { createStripeAccess } from './stripe-access.js';

// A cached name resolves within this time. The connection then opens during the first load, instead of after it.
const LOOKUP_WAIT_MS = 3;

/**
 * Starts a function whose usual request calls Stripe. It opens Stripe's connection and asks for the secret first, and
 * loads the rest of the code while they are on their way. It waits for neither, so a replay is not held up by them.
 *
 * Whatever this file imports statically loads before the connection can start, so keep those imports small.
 */
export async function warmStart<Handler>(loadRoute: () => Promise<(runtime: Runtime) => Handler>): Promise<Handler> {
  const settings = fromEnvironment(process.env);
  const access = createStripeAccess(settings);
  // Without a secret's id this is the sandbox or the local runner, which starts processes that may never be called.
  if (settings.secretKeyId) {
    const socket = access.agent.preconnect();
    await Promise.race([new Promise((resolve) => socket?.once('lookup', resolve)), setTimeout(LOOKUP_WAIT_MS)]);
    await letSocketsAdvance();
    access.secret.prefetch();
    await letSocketsAdvance();
    // Lambda gives a function more CPU while it loads than while it handles a request.
    await import('../../payments/providers/stripe/stripe-provider.js');
    await letSocketsAdvance();
  }
  const { runtimeFromEnvironment } = await import('./runtime.js');
  await letSocketsAdvance();
  const runtime = runtimeFromEnvironment(access);
  const createHandler = await loadRoute();
  await letSocketsAdvance();
  return createHandler(runtime);
}

/** Loading code blocks the thread. A new connection needs it briefly after each of DNS, TCP and TLS. */
async function letSocketsAdvance(): Promise<void> {
  await setImmediate();
  await setImmediate();
}
