import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { FUNCTION_NAMES } from '../../lib/api/contract/definition.js';
import { toEnvironment } from '../../lib/api/runtime/settings.js';
import { listen } from '../../lib/shared/listen.js';
import { functionFolder, packagePath } from '../../lib/shared/package-files.js';
import { httpEvent } from '../../lib/testing/index.js';
import { LocalFunction } from '../../lib/tools/local/local-function.js';
import { ORDER } from '../support/runner.js';
import { eventually, TABLE_NAMES, useService } from '../support/service.js';

// The bundles as the stack sets them up, in the ways that the local runner does not.
const service = useService();
const bundle = join(functionFolder('createPayment'), 'index.js');
const secrets = { values: {}, reads: 0 };
const secretsManager = createServer(async (request, response) => {
  const SecretString = secrets.values[(await json(request)).SecretId];
  secrets.reads++;
  response
    .writeHead(SecretString ? 200 : 400)
    .end(JSON.stringify(SecretString ? { SecretString, CreatedDate: 1.7e9 } : { __type: 'ResourceNotFoundException' }));
});
let environment;

beforeAll(async () => {
  environment = {
    ...service.database.environment,
    ...toEnvironment({
      ...TABLE_NAMES,
      mode: 'test',
      deploymentId: 'd',
      ttlSeconds: 86400,
      shards: 4,
      secretKeyId: 'key',
      stripeApiUrl: service.stripe.url,
    }),
    AWS_ENDPOINT_URL_SECRETS_MANAGER: `http://127.0.0.1:${await listen(secretsManager)}`,
    AWS_SESSION_TOKEN: 'session',
  };
});
afterAll(() => secretsManager.close().closeAllConnections());

function deployed(overrides) {
  const instance = new LocalFunction('createPayment', bundle, 10_000, { ...environment, ...overrides });
  onTestFinished(() => instance.stop());
  return async (key = randomUUID()) => (await instance.invoke(httpEvent({ key, body: ORDER }))).value?.statusCode;
}

/** Runs one event in a process of its own, and gives what that printed. */
async function outputOf(name, event, overrides) {
  const script = `
    import(${JSON.stringify(pathToFileURL(join(functionFolder(name), 'index.js')))})
      .then(({ handler }) => handler(${JSON.stringify(event)}, {}))
      .catch((error) => console.log(error.message));`;
  const env = { ...environment, ...overrides };
  return (await promisify(execFile)(process.execPath, ['-e', script], { env })).stdout;
}

test("Stripe's key comes from Secrets Manager: once, and again when it is wrong", async () => {
  const [pay, key] = [deployed(), randomUUID()];
  for (const wrong of [undefined, 'sk_live_dummy', 'sk_test_revoked']) {
    secrets.values.key = wrong;
    expect(await pay(key)).toBe(503);
  }
  secrets.values.key = 'sk_test_dummy\n';
  secrets.reads = 0;
  expect([await pay(key), await pay(), secrets.reads]).toEqual([201, 201, 1]);
  expect(service.ledger.charges).toHaveLength(2);
});

test('a cold start connects to Stripe and asks for the secret, and a replay waits for neither', async () => {
  const key = randomUUID();
  secrets.values.key = 'sk_test_dummy';
  expect(await deployed()(key)).toBe(201);

  const [stripe, silentSecrets] = [await startSilentServer(), await startSilentServer()];
  const replay = deployed({
    STRIPE_API_URL: `https://127.0.0.1:${stripe.port}`,
    AWS_ENDPOINT_URL_SECRETS_MANAGER: `http://127.0.0.1:${silentSecrets.port}`,
    // So that a wait for the secret would outlast this test.
    AWS_MAX_ATTEMPTS: '100',
  });
  expect(await replay(key)).toBe(201);
  await eventually(() => [stripe.sockets.length, silentSecrets.sockets.length > 0]).toEqual([1, true]);
});

async function startSilentServer() {
  const sockets = [];
  const server = createTcpServer((socket) => sockets.push(socket.on('error', () => {})));
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return { sockets, port: await listen(server) };
}

test("the SDK's own settings work: adaptive retries, and the trace id on each call", async () => {
  const traced = { AWS_LAMBDA_FUNCTION_NAME: 'createPayment', _X_AMZN_TRACE_ID: 'Root=1-2-3' };
  secrets.values.key = 'sk_test_dummy';
  expect(await deployed({ ...traced, AWS_RETRY_MODE: 'adaptive' })()).toBe(201);
  expect(new Set(service.storeFaults.calls.map(({ headers }) => headers['x-amzn-trace-id']))).toEqual(
    new Set(['Root=1-2-3']),
  );
});

test("metrics go to the stack's own dimension", async () => {
  const output = await outputOf('stripeWebhook', httpEvent({ headers: { 'stripe-signature': 'x' } }), {
    METRICS_ID: 'own',
  });
  expect(JSON.parse(output)).toMatchObject({ RefusedWebhooks: 1, Deployment: 'own' });
});

test('a function with several routes refuses one that is not its own', async () => {
  const event = httpEvent({ key: randomUUID(), body: ORDER, path: '/payments' });
  expect(await outputOf('changePayment', event)).toContain('does not serve the route POST /payments');
});

test('an unexpected error is logged with the source line that threw it', async () => {
  const event = { ...httpEvent({ method: 'GET' }), pathParameters: { id: { toString: 'alice@example.com' } } };
  const line = JSON.parse(await outputOf('getPayment', event));
  expect(line).toMatchObject({ level: 'error', error: 'TypeError', status: 500 });
  const [, file, number] = /at (lib\/\S+\.ts):(\d+)/.exec(line.stack.join());
  expect(readFileSync(packagePath(file), 'utf8').split('\n')[number - 1]).toContain('PAYMENT_ID.test(');
});

test.each([
  [{ PAYMENTS_MODE: undefined }, 'PAYMENTS_MODE must be one of'],
  [{ SHARDS: 'fast' }, 'SHARDS must be a positive number'],
])('a function with the settings %o does not start', async (overrides, message) => {
  expect(await outputOf('createPayment', {}, overrides)).toContain(message);
});

test.each(FUNCTION_NAMES)("%s has one copy of the SDK's core, and none of the runner's authorizer", (name) => {
  const files = readdirSync(functionFolder(name)).filter((file) => file.endsWith('.js'));
  const chunks = files.map((file) => readFileSync(join(functionFolder(name), file), 'utf8'));
  expect(chunks.filter((code) => code.includes('Resolved credential object is not valid'))).toHaveLength(1);
  expect(chunks.filter((code) => /Bearer local|iss:"local"/.test(code))).toHaveLength(0);
});
