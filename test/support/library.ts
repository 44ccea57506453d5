import { randomUUID } from 'node:crypto';
import middy from '@middy/core';
import { afterAll, afterEach, beforeAll, beforeEach, inject, vi } from 'vitest';
import { idempotency, idempotent } from '../../lib/idempotency/index.js';
import { httpEvent, lambdaContext, startTestDatabase } from '../../lib/testing/index.js';

/** For the enclosing suite: a key table that the middleware finds through the environment, as on Lambda. */
export function useLibrary() {
  const library = { key: '' };

  /** `handle` behind the middleware, with its runs and outcomes counted. */
  library.endpoint = (handle = created, options = {}, middyOptions = {}) => {
    const endpoint = { runs: [], outcomes: [] };
    endpoint.middleware = idempotency({ onOutcome: (report) => endpoint.outcomes.push(report), ...options });
    endpoint.handle = (event, context) => {
      endpoint.runs.push(context.idempotency);
      return handle(event, context, endpoint.runs.length);
    };
    endpoint.handler = middy(endpoint.handle, middyOptions).use(endpoint.middleware);
    endpoint.send = (request = {}, context = lambdaContext(), overrides = {}) =>
      endpoint.handler({ ...httpEvent({ key: library.key, body: { amount: 1 }, ...request }), ...overrides }, context);
    return endpoint;
  };
  /** `work` as a wrapped function under the test's key, with its runs counted. */
  library.wrap = (work, options = {}) => {
    const runs = [];
    const counted = (input, operation) => work(input, operation, runs.push(operation));
    const wrapped = idempotent(counted, { name: 'work', key: () => library.key, onOutcome() {}, ...options });
    return Object.assign(wrapped, { runs });
  };
  library.keys = () => library.database.items(library.database.tableName);

  beforeAll(async () => {
    library.database = await startTestDatabase({ endpoint: inject('dynamoDB') });
    library.faults = library.database.faults;
    await library.database.createTable('things', { partitionKey: 'pk' });
    library.database.useEnvironment();
  });
  beforeEach(() => {
    library.key = randomUUID();
    library.faults.calls.length = 0;
  });
  afterEach(() => {
    library.faults.heal();
    vi.restoreAllMocks();
  });
  afterAll(() => library.database.stop());
  return library;
}

export const created = () => ({ statusCode: 201, headers: { Location: '/things/1' }, body: randomUUID() });
export const replayOf = (response) => ({
  ...response,
  headers: { ...response.headers, 'Idempotent-Replayed': 'true' },
});
export const codeOf = (response) => `${response.statusCode} ${JSON.parse(response.body).code}`;
export const boom = () => Promise.reject(new Error('boom'));
export const setClock = (nowMs) => vi.spyOn(Date, 'now').mockReturnValue(nowMs);

/** A place where a handler waits until the test lets it go on. */
export function gate() {
  const result = {};
  result.reached = new Promise((resolve) => {
    result.markReached = resolve;
  });
  const opened = new Promise((resolve) => {
    result.open = resolve;
  });
  result.pass = () => {
    result.markReached();
    return opened;
  };
  return result;
}
