import { randomUUID } from 'node:crypto';
import Stripe from 'stripe';
import { afterAll, afterEach, beforeAll, expect, inject } from 'vitest';
import { FaultProxy } from '../../lib/testing/fault-proxy.js';
import { startTestDatabase } from '../../lib/testing/index.js';
import { expectDocumented } from './openapi.js';
import { deniedCalls } from './policy.js';
import { startRunner } from './runner.js';
import { eventAbout, StripeModel } from './stripe-model.js';
import { startStripeServer } from './stripe-server.js';

export const WEBHOOK_SECRET = 'whsec_dummy';
export const CREATE = 'POST /v1/payment_intents';
/** Picks the call to Stripe that can take money. */
export const CHARGE = ({ operation }) => operation.endsWith('/confirm');

export const TABLE_NAMES = {
  keysTable: 'idempotent-payments-keys',
  paymentsTable: 'idempotent-payments-payments',
  sandboxTable: 'idempotent-payments-sandbox',
};

export const signatureOf = (payload, options) =>
  Stripe.webhooks.generateTestHeaderString({ payload, secret: WEBHOOK_SECRET, ...options });

/** Adds the calls that the runner's own helpers lack to anything that has its `send`. */
export function withActions(api) {
  const act =
    (action) =>
    (id, body, key = randomUUID(), options = {}) =>
      api.send('POST', `/payments/${id}/${action}`, { key, body, ...options });
  return Object.assign(api, {
    capture: act('capture'),
    cancel: act('cancel'),
    webhook: (payload, signature = signatureOf(payload)) =>
      api.send('POST', '/webhooks/stripe', { body: payload, headers: { 'stripe-signature': signature } }),
    notify: (object) => api.webhook(eventAbout(object)),
  });
}

/**
 * For the enclosing suite: an empty database and a Stripe test server, each behind a fault proxy.
 * Every DynamoDB call is held to its function's IAM policy.
 */
export function useBackends(provider = 'stripe') {
  const service = {};
  service.items = () => service.database.items(TABLE_NAMES.paymentsTable);
  service.records = async () => (await service.items()).filter(({ kind }) => kind === 'payment' || kind === 'refund');
  service.keys = () => service.database.items(TABLE_NAMES.keysTable);
  /** Ends every lease, as the passing of the function's timeout would. */
  service.endLeases = () => service.database.endLeases(TABLE_NAMES.keysTable);
  service.stripeReads = () => service.stripeFaults.calls.filter(({ operation }) => operation.startsWith('GET'));

  beforeAll(async () => {
    service.database = await startTestDatabase({ endpoint: inject('dynamoDB') });
    service.stripe = await startStripeServer(new StripeModel({ now: () => Date.now() }));
    service.ledger = service.stripe.model;
    service.storeFaults = service.database.faults;
    service.stripeFaults = await FaultProxy.start(service.stripe.url);
  });

  afterEach(() => {
    service.storeFaults.heal();
    service.stripeFaults.heal();
    service.stripe.gate = undefined;
    const calls = service.storeFaults.calls.splice(0);
    service.stripeFaults.calls.length = 0;
    expect(deniedCalls(inject('templates')[provider], calls)).toEqual([]);
  });

  afterAll(async () => {
    service.stripeFaults.stop();
    service.stripe.stop();
    await service.database.stop();
  });
  return service;
}

/** The backends with a local runner on them. Every response is held to the OpenAPI document. */
export function useService({ provider = 'stripe', environment = {} } = {}) {
  const service = useBackends(provider);
  const runners = [];

  service.startRunner = async (overrides = {}) => {
    const stripeSettings = {
      STRIPE_SECRET_KEY: service.ledger.secretKey,
      STRIPE_WEBHOOK_SECRET: WEBHOOK_SECRET,
      STRIPE_API_URL: service.stripeFaults.endpoint,
    };
    const settings = { ...service.database.environment, ...(provider === 'stripe' && stripeSettings) };
    const runner = withActions(await startRunner({ ...settings, ...environment, ...overrides }));
    runner.onResponse = expectDocumented;
    runners.push(runner);
    return runner;
  };

  beforeAll(async () => {
    service.api = await service.startRunner();
  });
  afterAll(() => Promise.all(runners.map((runner) => runner.stop())));
  return service;
}

/** Resends as the contract tells a client to. */
export async function untilFinal(send) {
  let response;
  await expect
    .poll(
      async () => {
        response = await send();
        return response.status < 500 && response.status !== 409;
      },
      { interval: 100 },
    )
    .toBe(true);
  return response;
}

export const eventually = (read) => expect.poll(read, { interval: 100 });
