import { json } from '../../api/contract/responses.js';
import { createRuntime, servicesFor } from '../../api/index.js';
import type { HttpResponse } from '../../idempotency/internal.js';
import { CLOCK_SKEW_MS, listAll, SANDBOX_EVENTS, SandboxProvider, syncFromProvider } from '../../payments/index.js';
import { formatAmount } from '../../shared/currencies.js';
import { Database } from '../../shared/database.js';
import { Deadline } from '../../shared/deadline.js';
import { gatewayError } from './gateway.js';
import { fileAt, type LocalRoute, page } from './routes.js';
import { localTableName, type Storage } from './storage.js';

const UNKNOWN_PAYMENT = gatewayError(404, "The sandbox has no such payment. Use the payment's providerId.");

/** The playground, and the routes that do in the sandbox what shoppers, banks and time do at a real provider. */
export function sandboxRoutes({ settings, client }: Storage): LocalRoute[] {
  const sandbox = new SandboxProvider(new Database(client), localTableName('sandbox'));
  const runtime = createRuntime(settings, client);

  /** Changes the sandbox's ledger, and then our records as a webhook would. */
  async function act(providerId: string, name: string, { returnsToShop = false } = {}): Promise<HttpResponse> {
    const action = SANDBOX_EVENTS.get(name);
    if (!action) return gatewayError(404, `The actions are ${[...SANDBOX_EVENTS.keys()].join(', ')}.`);
    const services = servicesFor(runtime);
    const changed = await action.run(sandbox.ledger, providerId, services.deadline);
    // A second click changes nothing, and may get its response before the first click's change is recorded.
    const object = changed ?? (await sandbox.get('payment', providerId, services.deadline));
    if (!object) return UNKNOWN_PAYMENT;
    await syncFromProvider(services, object.kind, object.providerId);
    const returnUrl = returnsToShop && 'returnUrl' in object && object.returnUrl;
    if (typeof returnUrl === 'string') return backToShop(returnUrl, providerId, object.status);
    return changed ? json(200, { status: object.status }) : gatewayError(409, `${name} needs ${action.needs}.`);
  }

  async function showBank({ providerId = '' }): Promise<HttpResponse> {
    const payment = await sandbox.get('payment', providerId, Deadline.of());
    if (!payment) return UNKNOWN_PAYMENT;
    return page('text/html', bankPage(payment.providerId, formatAmount(payment.amount, payment.currency)));
  }

  async function listCharges({ since = '', order = '' }): Promise<HttpResponse> {
    // The time is by the browser's clock.
    const query = { kind: 'payment', fromMs: Math.max(0, (Number(since) || 0) - CLOCK_SKEW_MS) } as const;
    const charges = [];
    for await (const { providerId, amountCaptured, createdAtMs, metadata } of listAll(sandbox, query, Deadline.of())) {
      if (amountCaptured > 0 && metadata.playgroundOrder === order) {
        charges.push({ providerId, amount: amountCaptured, createdAtMs });
      }
    }
    return json(200, charges);
  }

  return [
    fileAt('/', 'text/html', 'playground/index.html'),
    fileAt('/playground/page.js', 'text/javascript'),
    fileAt('/playground/style.css', 'text/css'),
    { method: 'GET', path: '/playground/ledger', respond: listCharges },
    { method: 'POST', path: '/sandbox/{id}/{action}', respond: ({ id = '', action = '' }) => act(id, action) },
    { method: 'GET', path: '/sandbox/authenticate/{providerId}', respond: showBank },
    {
      method: 'POST',
      path: '/sandbox/authenticate/{id}/{button}',
      respond: ({ id = '', button }) => act(id, `${button}-authentication`, { returnsToShop: true }),
    },
  ];
}

/** Whichever button was pressed, and however often, the shopper goes back with what became of the payment. */
function backToShop(returnUrl: string, providerId: string, status: string): HttpResponse {
  const url = new URL(returnUrl);
  // The URL may be that of an earlier return. `searchParams` would change how the shop's own parameters are written.
  const own = url.search.split(/^\?|&/).filter((pair) => pair && !/^(payment_intent|redirect_status)=/.test(pair));
  const outcome = status === 'failed' || status === 'canceled' ? 'failed' : 'succeeded';
  url.search = [...own, `payment_intent=${providerId}`, `redirect_status=${outcome}`].join('&');
  return json(303, { status }, { Location: url.href });
}

// Both values come from the sandbox's ledger, and neither is free text.
const bankPage = (providerId: string, amount: string) => `<!doctype html>
<html lang="en">
  <meta name="viewport" content="width=device-width, initial-scale=1" />
  <title>Sandbox bank</title>
  <link rel="icon" href="data:," />
  <link rel="stylesheet" href="/playground/style.css" />
  <main class="container-fluid">
    <h1>Confirm ${amount}</h1>
    <p>This page stands in for the bank's 3-D Secure step. The sandbox moves no money.</p>
    <form method="post" class="grid">
      <button formaction="${providerId}/pass">Pass</button>
      <button formaction="${providerId}/fail" class="outline">Fail</button>
    </form>
  </main>
</html>
`;
