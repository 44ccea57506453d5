import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { get } from 'node:https';
import { connect, createServer } from 'node:net';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { createPaymentEndpoint } from '../../lib/api/routes/create-payment.js';
import { runtimeFromEnvironment } from '../../lib/api/runtime/runtime.js';
import { toEnvironment } from '../../lib/api/runtime/settings.js';
import { createStripeAgent } from '../../lib/api/runtime/stripe-agent.js';
import { listen } from '../../lib/shared/listen.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { ORDER } from '../support/runner.js';
import { TABLE_NAMES, useService } from '../support/service.js';
import { createCertificate, startRemote } from '../support/tls.js';

const service = useService();
const certificate = createCertificate();

afterEach(() => {
  vi.restoreAllMocks();
  vi.unstubAllEnvs();
});

/** As after a freeze: the clock has moved on, and no timer has run. */
function skipTime(skippedMs) {
  const startMs = Date.now() + skippedMs - performance.now();
  vi.spyOn(Date, 'now').mockImplementation(() => Math.round(startMs + performance.now()));
}

/** A NAT gateway. After `forget`, bytes on the open connections vanish, and neither end is told. */
async function startGateway(target) {
  const links = [];
  const server = createServer((client) => {
    const upstream = connect(new URL(target).port, '127.0.0.1');
    for (const socket of [client, upstream]) socket.on('error', () => {});
    client.pipe(upstream).pipe(client);
    links.push({ client, upstream });
  });
  const gateway = { links, lostBytes: 0, url: `http://127.0.0.1:${await listen(server)}` };
  gateway.forget = () => {
    for (const { client, upstream } of links) {
      upstream.unpipe(client);
      client.unpipe(upstream).resume();
      client.on('data', ({ length }) => (gateway.lostBytes += length));
    }
  };
  onTestFinished(() => {
    server.close();
    for (const link of links) for (const socket of Object.values(link)) socket.destroy();
  });
  return gateway;
}

function startFunction(stripeApiUrl, dynamoDBUrl = service.storeFaults.endpoint) {
  const settings = { ...TABLE_NAMES, mode: 'test', deploymentId: 'd', ttlSeconds: 86400, shards: 1, stripeApiUrl };
  const environment = {
    ...service.database.environment,
    ...toEnvironment({ ...settings, secretKey: service.ledger.secretKey }),
    AWS_ENDPOINT_URL_DYNAMODB: dynamoDBUrl,
  };
  for (const [name, value] of Object.entries(environment)) vi.stubEnv(name, value);
  const handler = createPaymentEndpoint({ ...runtimeFromEnvironment(), writeLog() {} });
  return async (key = randomUUID(), body = ORDER) => {
    const response = await handler(httpEvent({ path: '/payments', key, body }), lambdaContext(20_000));
    return { ...JSON.parse(response.body), statusCode: response.statusCode };
  };
}

test('connections are reused, and a payment after the network has forgotten them opens new ones', async () => {
  const gateways = [await startGateway(service.stripe.url), await startGateway(service.storeFaults.endpoint)];
  const pay = startFunction(...gateways.map(({ url }) => url));
  const chargesBefore = service.ledger.charges.length;
  expect([await pay(), await pay()]).toMatchObject([{ statusCode: 201 }, { statusCode: 201 }]);
  expect(gateways.map(({ links }) => links.length)).toEqual([1, 1]);

  for (const gateway of gateways) gateway.forget();
  skipTime(60_000);
  expect(await pay()).toMatchObject({ statusCode: 201 });
  expect(gateways.map(({ links, lostBytes }) => [links.length, lostBytes])).toEqual([
    [2, 0],
    [2, 0],
  ]);
  expect(service.ledger.charges).toHaveLength(chargesBefore + 3);
});

test('a payment whose handshake fails gets a 503, and its retry charges once', async () => {
  // This process does not trust the certificate.
  const stripe = Object.assign(await startRemote(certificate, () => ({ status: 500 })), { calls: [] });
  onTestFinished(stripe.stop);
  const key = randomUUID();
  const chargesBefore = service.ledger.charges.length;
  expect(await startFunction(stripe.url)(key)).toMatchObject({ statusCode: 503 });
  expect(stripe.calls).toEqual([]);
  expect(await startFunction(service.stripe.url)(key)).toMatchObject({ statusCode: 201 });
  expect(service.ledger.charges).toHaveLength(chargesBefore + 1);
});

/** An agent that trusts a TLS server of its own, which counts its connections and its calls. */
async function startAgent(connectMs = 0) {
  const remote = Object.assign(await startRemote(certificate, () => ({ status: 200 })), { connectMs, calls: [] });
  const agent = createStripeAgent(remote.url);
  const tls = process.getBuiltinModule('tls');
  const { connect: connectSecurely } = tls;
  const opened = vi.spyOn(tls, 'connect').mockImplementation((to) => connectSecurely({ ...to, ca: certificate.cert }));
  onTestFinished(remote.stop);
  const send = async () => (await once(get(remote.url, { agent }), 'response'))[0].resume();
  return { remote, agent, send, connections: () => opened.mock.calls.length };
}

test('a request takes over the handshake that was started before it', async () => {
  const { remote, agent, send, connections } = await startAgent(50);
  agent.preconnect();
  agent.preconnect();
  await send();
  expect([remote.calls.length, connections()]).toEqual([1, 1]);
});

test.each([
  ['has waited too long', () => skipTime(60_000)],
  ['has been closed', (socket) => once(socket.end().ref(), 'close')],
])('a request does not get an early connection that %s', async (_, spoil) => {
  const { remote, agent, send, connections } = await startAgent();
  const socket = agent.preconnect();
  await once(socket, 'secureConnect');
  await spoil(socket);
  await send();
  expect([remote.calls.length, connections(), socket.destroyed]).toEqual([1, 2, true]);
});

test('a request that was frozen while it waited for its handshake never leaves', async () => {
  const { remote, send } = await startAgent(50);
  const sending = send();
  skipTime(10_000);
  await expect(sending).rejects.toMatchObject({ code: 'ENOTSENT' });
  expect(remote.calls).toEqual([]);
});
