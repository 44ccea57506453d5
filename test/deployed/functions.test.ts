import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import Stripe from 'stripe';
import { afterAll, beforeAll, expect, inject, test } from 'vitest';
import { FUNCTION_NAMES, functionOf, ROUTES, routeKeyOf } from '../../lib/api/contract/definition.js';
import { httpEvent } from '../../lib/testing/index.js';
import { deployedNode } from '../support/deployed-node.js';
import { functionIn } from '../support/policy.js';
import { ORDER } from '../support/runner.js';
import { eventAbout } from '../support/stripe-model.js';
import { startStripeServer } from '../support/stripe-server.js';
import { forwardingTo } from '../support/tls.js';
import { HOSTS, useCloud } from './cloud.js';

const { stripe: template } = inject('templates');
const cloud = useCloud(template);
const WEBHOOK_SECRET = 'whsec_dummy';
let stripe;

beforeAll(async () => {
  stripe = await startStripeServer();
  const secrets = {
    'idempotent-payments/test/stripe-secret-key': stripe.model.secretKey,
    'idempotent-payments/test/stripe-webhook-secret': WEBHOOK_SECRET,
  };
  cloud.services[HOSTS.stripe] = forwardingTo(stripe.url);
  cloud.services[HOSTS.secrets] = (_request, body) => ({
    status: 200,
    body: JSON.stringify({ SecretString: secrets[JSON.parse(body).SecretId] }),
  });
});
afterAll(() => stripe.stop());

test("the tests' Node is the stack's", () => {
  const [, major] = /^v(\d+)/.exec(execFileSync(deployedNode(), ['--version'], { encoding: 'utf8' }));
  expect(functionIn(template, 'createPayment').Runtime).toBe(`nodejs${major}.x`);
});

test("every bundle does its work under AWS's runtime client, over TLS to the real host names", async () => {
  const instances = Object.fromEntries(FUNCTION_NAMES.map((name) => [name, cloud.start(name)]));
  async function call(name, { id = '', key = randomUUID(), ...options } = {}) {
    const { method, path } = ROUTES[name];
    const instance = instances[functionOf(name)];
    const event = httpEvent({ method, path: path.replace('{id}', id), key, ...options });
    const { statusCode, body } = await instance({ ...event, routeKey: routeKeyOf(name), pathParameters: { id } });
    expect(statusCode, `${name}: ${body}\n${instance.output()}`).toBeLessThan(300);
    return JSON.parse(body);
  }
  const authorize = () => call('createPayment', { body: { ...ORDER, captureMethod: 'manual' } });

  for (const event of [{ shard: 0 }, { task: 'settle' }]) await instances.reconcile(event);
  const payment = await call('createPayment', { key: 'first', body: ORDER });
  const { id } = payment;
  expect(await call('createPayment', { key: 'first', body: ORDER })).toEqual(payment);
  expect(stripe.model.charges).toHaveLength(1);
  expect(JSON.stringify(await call('inspectKey', { key: 'first' }))).toContain(id);
  expect(await call('getPayment', { id })).toEqual(payment);
  expect(await call('listPayments')).toMatchObject({ data: [{ id }] });

  const refund = await call('createRefund', { id, body: { amount: 500 } });
  expect(await call('listRefunds', { id })).toMatchObject({ data: [refund] });
  expect(await call('listAllRefunds')).toMatchObject({ data: [refund] });
  expect(await call('listMovements')).toMatchObject({ data: [{ amount: ORDER.amount }, { amount: -500 }] });
  expect(await call('capturePayment', await authorize())).toMatchObject({ status: 'succeeded' });
  expect(await call('cancelPayment', await authorize())).toMatchObject({ status: 'canceled' });
  expect(await call('redactPayment', { id })).toMatchObject({ id });

  const payload = eventAbout(stripe.model.charges[0]);
  const signature = Stripe.webhooks.generateTestHeaderString({ payload, secret: WEBHOOK_SECRET });
  await call('stripeWebhook', { body: payload, headers: { 'stripe-signature': signature } });

  const hosts = new Set(cloud.network.calls.map(({ headers }) => headers.host));
  expect(hosts).toEqual(new Set([HOSTS.dynamoDB, HOSTS.secrets, HOSTS.stripe]));
  // CloudWatch takes metrics only from a line that is bare JSON. A warning from Node or an SDK would fail here too.
  await expect.poll(instances.reconcile.output).toContain('"ReconcilerLag"');
  for (const [name, instance] of Object.entries(instances)) {
    for (const line of instance.output().trim().split('\n').map(JSON.parse)) {
      expect([line.level, functionOf(line.function)]).toEqual(['info', name]);
    }
  }
});
