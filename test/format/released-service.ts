import { randomUUID } from 'node:crypto';
import { clientFor } from '../../lib/testing/internal.js';
import { MINUTE } from '../support/deployment.js';
import { importRelease, RELEASES } from '../support/releases.js';

const under = (folder, names) => names.split(' ').map((name) => `${folder}/${name}.ts`);
const FILES = {
  1: [
    ...under('lib/api', 'create-payment create-refund reads stripe-webhook reconcile lazy-provider'),
    ...under('lib', 'idempotency/database payments/payments-table'),
  ],
  2: [
    ...under('lib/api/routes', 'create-payment create-refund capture-payment cancel-payment get-payment lists'),
    ...under('lib/api', 'routes/stripe-webhook routes/reconcile runtime/runtime'),
  ],
};

// Format 1 makes its runtime only from the environment.
function format1Runtime({ Database, PaymentsTable, lazyProvider }, settings, client) {
  const database = new Database(client);
  const table = new PaymentsTable(database, settings.paymentsTable, settings.mode, settings.shards);
  return { settings, client, table, provider: lazyProvider(settings, database) };
}

/** The real functions of the release that stored this format, on the tables and the Stripe account of `service`. */
export async function deployRelease(service, format) {
  const code = await importRelease(RELEASES[format], ...FILES[format]);
  const exported = Object.entries(code).map(([name, value]) => [name.replace(/(Endpoint|Handler)$/, ''), value]);
  const client = clientFor(service.database.environment);
  let onCallAfterCrash;
  const unlessCrashed = (next) => (call) => (onCallAfterCrash ? new Promise(() => onCallAfterCrash()) : next(call));
  client.middlewareStack.add(unlessCrashed, { step: 'initialize' });

  const api = service.deploy({ stripeRateLimit: 5000 }, undefined, {
    handlers: Object.fromEntries(exported),
    createRuntime: (settings) => code.createRuntime?.(settings, client) ?? format1Runtime(code, settings, client),
  });
  /** From when `moment` settles, these functions store nothing more. This settles when one of them tries to. */
  api.crashAt = (moment) => moment.then(() => new Promise((resolve) => (onCallAfterCrash = resolve)));
  return api;
}

/** An order that its own description tells from those of other tests, with what Stripe has of it. */
export function newOrder({ ledger }, fields = {}) {
  const description = randomUUID();
  const intents = () => ledger.intents.filter((intent) => intent.description === description);
  return {
    body: { amount: 1000, currency: 'usd', paymentMethod: 'pm_card_visa', description, ...fields },
    intents,
    charges: () => intents().filter(({ status }) => status === 'succeeded'),
  };
}

const movesMoney = ({ operation, body }) => /(confirm|capture|refunds)$/.test(operation) || /confirm=true/.test(body);

function onTheWay(kind) {
  return async (service, send) => {
    const fault = service.stripeFaults.inject(kind, { on: movesMoney, times: Infinity });
    const response = await send();
    fault.release();
    return response;
  };
}

function withCrash(kind) {
  return async (service, send, api) => {
    const fault = service.stripeFaults.inject(kind, { on: movesMoney, times: Infinity });
    await Promise.race([api.crashAt(fault.hit), send()]);
    fault.release();
  };
}

const with500 = (when) => (service, send) => {
  service.ledger.serverErrors.push(when);
  return send();
};

/** The ways to leave a key unfinished. Each makes one request, with `send`. */
export const FAILURES = {
  'a request that was lost': onTheWay('down'),
  'a reply that was lost': onTheWay('loseReply'),
  'a 500 that made nothing': with500('instead'),
  'a 500 after the work': with500('after'),
  'a 500 that Stripe finishes later': with500('later'),
};
export const CRASHES = { 'a crash before the send': withCrash('down'), 'a crash after it': withCrash('loseReply') };

/** Resends for some minutes, while the background task runs. Gives the last response. */
export async function resend(service, send) {
  let response = await send();
  for (let tries = 0; tries < 2 && (response.status >= 500 || response.json.retryable); tries++) {
    service.pass(MINUTE);
    await service.api.settle();
    response = await send();
  }
  return response;
}

export function finishLateWork({ ledger }) {
  for (const work of ledger.deferred.splice(0)) work();
}
