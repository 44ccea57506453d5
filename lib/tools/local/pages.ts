import { readFile } from 'node:fs/promises';
import { json } from '../../api/contract/responses.js';
import type { Settings } from '../../api/index.js';
import type { HttpResponse } from '../../idempotency/internal.js';
import { formatAmount } from '../../shared/currencies.js';
import { packagePath } from '../../shared/package-files.js';
import { gatewayError } from './gateway.js';
import type { LocalRoute } from './routes.js';
import { type ActionResult, SandboxControls } from './sandbox-controls.js';
import type { Storage } from './storage.js';

const text = (type: string, body: string): HttpResponse => ({
  statusCode: 200,
  headers: {
    'Content-Type': `${type}; charset=utf-8`,
    'Content-Security-Policy': "default-src 'self'; img-src data:; frame-ancestors 'none'",
  },
  body,
});

const file = (path: string, type: string, name = path): LocalRoute => ({
  method: 'GET',
  path,
  respond: async () => text(type, await readFile(packagePath('dist', name), 'utf8')),
});

const unknownPayment = () => gatewayError(404, "The sandbox has no such payment. Use the payment's providerId.");

/** What only the local runner serves: the OpenAPI document, the playground, and the sandbox's controls. */
export function createPages(settings: Settings, { client }: Storage): LocalRoute[] {
  const openApi = file('/openapi.json', 'application/json');
  if (settings.mode !== 'sandbox') {
    const respond = async () => gatewayError(404, 'The playground needs the sandbox. Unset STRIPE_SECRET_KEY.');
    return [openApi, { method: 'GET', path: '/', respond }];
  }
  const controls = new SandboxControls(settings, client);
  return [openApi, ...playgroundRoutes(controls), ...sandboxRoutes(controls)];
}

const playgroundRoutes = (controls: SandboxControls): LocalRoute[] => [
  file('/', 'text/html', 'playground/index.html'),
  file('/playground/page.js', 'text/javascript'),
  file('/playground/page.css', 'text/css'),
  {
    method: 'GET',
    path: '/playground/ledger',
    async respond(_, query) {
      const payments = controls.paymentsSince(Number(query.get('since')) || 0);
      const charges = [];
      for await (const { providerId, amountCaptured: amount, createdAtMs, metadata } of payments) {
        if (amount > 0 && metadata.playgroundOrder === query.get('order'))
          charges.push({ providerId, amount, createdAtMs });
      }
      return json(200, charges);
    },
  },
];

const sandboxRoutes = (controls: SandboxControls): LocalRoute[] => [
  {
    method: 'POST',
    path: '/sandbox/{providerId}/{action}',
    respond: async ({ providerId = '', action = '' }) => responseTo(action, await controls.act(providerId, action)),
  },
  {
    method: 'POST',
    path: '/sandbox/authenticate/{providerId}/{button}',
    async respond({ providerId = '', button }) {
      const action = `${button}-authentication`;
      const result = await controls.act(providerId, action);
      // Whichever button was pressed, and however often, the shopper goes back with what became of the payment.
      if ('status' in result && result.returnUrl) return backToShop(result.returnUrl, providerId, result.status);
      return responseTo(action, result);
    },
  },
  {
    method: 'GET',
    path: '/sandbox/authenticate/{providerId}',
    async respond({ providerId = '' }) {
      const payment = await controls.find(providerId);
      if (!payment) return unknownPayment();
      return text('text/html', bankPage(payment.providerId, formatAmount(payment.amount, payment.currency)));
    },
  },
];

function responseTo(action: string, result: ActionResult): HttpResponse {
  switch (result.kind) {
    case 'unknownAction':
      return gatewayError(404, `There is no such action. The actions are ${result.actions.join(', ')}.`);
    case 'unknownPayment':
      return unknownPayment();
    case 'wrongState':
      return gatewayError(409, `${action} needs ${result.needs}.`);
    case 'done':
      return json(200, { status: result.status });
  }
}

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
  <link rel="stylesheet" href="/playground/page.css" />
  <form method="post" class="bank">
    <h1>Confirm ${amount}</h1>
    <p>This page stands in for the bank's 3-D Secure step. The sandbox moves no money.</p>
    <div class="buttons">
      <button type="submit" formaction="${providerId}/pass">Pass</button>
      <button formaction="${providerId}/fail">Fail</button>
    </div>
  </form>
</html>
`;
