import { randomUUID } from 'node:crypto';
import { afterEach, beforeAll, beforeEach, vi } from 'vitest';
import { TABLES } from '../../lib/api/contract/definition.js';
import { createRuntime } from '../../lib/api/runtime/runtime.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { clientFor, ensureTable } from '../../lib/testing/internal.js';
import { routeOf } from '../../lib/tools/local/gateway.js';
import { HANDLERS } from './handlers.js';
import { expectDocumented } from './openapi.js';
import { ORDER } from './runner.js';
import { TABLE_NAMES, useBackends, WEBHOOK_SECRET, withActions } from './service.js';

export const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3600_000];

/** The backends with the handlers in this process, for tests that move the clock or change a deployment's settings. */
export function useDeployment(provider = 'stripe') {
  const service = useBackends(provider);
  const realNow = Date.now;
  let aheadMs = 0;

  /** Moves every clock on, Stripe's included. */
  service.pass = (timeMs) => {
    aheadMs += timeMs;
  };

  const settingsWith = (overrides) => ({
    // Only release 0.2 reads `stripeRateLimit`.
    ...{ ...TABLE_NAMES, deploymentId: 'first', ttlSeconds: 86400, shards: 1, stripeRateLimit: 5000 },
    mode: provider === 'stripe' ? 'test' : 'sandbox',
    ...{ secretKey: service.ledger.secretKey, webhookSecret: WEBHOOK_SECRET },
    stripeApiUrl: service.stripeFaults.endpoint,
    ...overrides,
  });

  /** For code that runs outside the functions, as an operator's commands do. */
  service.runtime = () => createRuntime(settingsWith(), service.database.client);

  /**
   * New processes of every function, with these settings. `adapt` may replace parts of their runtime.
   * A `release` runs in place of today's code, and is not held to today's policies or OpenAPI document.
   */
  service.deploy = (overrides = {}, adapt = (runtime) => runtime, release = undefined) => {
    const settings = settingsWith(overrides);
    const lines = [];
    const handlers = {};
    function invoke(name, event, timeoutMs = 20 * SECOND) {
      const writeLog = (line) => lines.push(JSON.parse(line));
      const runtime = () => release?.createRuntime(settings) ?? createRuntime(settings, clientOf(name));
      handlers[name] ??= (release?.handlers ?? HANDLERS)[name](adapt({ ...runtime(), writeLog }));
      return handlers[name](event, lambdaContext(timeoutMs));
    }

    async function send(
      method,
      path,
      { tenant: user, authorizer, timeoutMs, check = expectDocumented, ...request } = {},
    ) {
      const { route, pathParameters } = routeOf(method, path.split('?')[0]);
      const event = { ...httpEvent({ method, path, user, ...request }), pathParameters };
      if (authorizer) event.requestContext.authorizer = authorizer;
      const { statusCode: status, headers: sent, body: text } = await invoke(route.name, event, timeoutMs);
      const headers = new Headers(sent);
      const response = { method, path, status, headers, text, json: JSON.parse(text) };
      if (!release) check(response);
      return { ...response, replayed: headers.has('idempotent-replayed') };
    }

    return withActions({
      send,
      get: (path, options) => send('GET', path, options),
      pay: (key = randomUUID(), body = ORDER, options = {}) => send('POST', '/payments', { key, body, ...options }),
      refund: (id, body = {}, key = randomUUID()) => send('POST', `/payments/${id}/refunds`, { key, body }),
      reconcile: (shard = 0) => invoke('reconcile', { shard }, 50 * SECOND),
      settle: () => invoke('reconcile', { task: 'settle' }, 50 * SECOND),
      logs: () => lines,
      total: (metric) => lines.reduce((sum, line) => sum + (line[metric] ?? 0), 0),
    });
  };

  /** Its calls are marked with the function's name, so that they are held to that function's policy. */
  function clientOf(name) {
    const client = clientFor(service.database.environment);
    const mark = (next) => (call) => {
      call.request.headers['x-function'] = name;
      return next(call);
    };
    client.middlewareStack.add(mark, { step: 'build' });
    return client;
  }

  beforeAll(async () => {
    for (const [id, shape] of Object.entries(TABLES)) {
      await ensureTable(service.database.client, TABLE_NAMES[`${id}Table`], shape);
    }
  });
  beforeEach(() => {
    Date.now = () => realNow() + aheadMs;
    service.api = service.deploy();
  });
  afterEach(() => {
    Date.now = realNow;
    vi.restoreAllMocks();
  });
  return service;
}
