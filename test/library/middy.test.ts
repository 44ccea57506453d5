import { createRequire } from 'node:module';
import middy from '@middy/core';
import httpErrorHandler from '@middy/http-error-handler';
import jsonBodyParser from '@middy/http-json-body-parser';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { packagePath } from '../../lib/shared/package-files.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { codeOf, created, replayOf, useLibrary } from '../support/library.js';

const library = useLibrary();
const send = (handler, request = {}, context = lambdaContext()) =>
  handler(httpEvent({ key: library.key, body: { b: 1, a: [2] }, ...request }), context);
const fail = (statusCode) => () => Promise.reject(Object.assign(new Error('no'), { statusCode }));
const errorHandler = {
  onError(request) {
    request.response ??= { statusCode: request.error.statusCode ?? 500 };
  },
};

test('a body parser may come before or after, and the handler may edit the event', async () => {
  const api = library.endpoint((event) => {
    event.body.b = 'edited';
    event.headers = {};
    return created();
  });
  const parserFirst = middy(api.handle).use(jsonBodyParser()).use(api.middleware);
  const parserLast = middy(api.handle).use(api.middleware).use(jsonBodyParser());
  const first = await send(parserFirst);
  expect([await send(parserFirst), await send(parserLast)]).toEqual([replayOf(first), replayOf(first)]);
  expect((await send(parserFirst, { body: { b: 2 } })).statusCode).toBe(422);
});

test("an earlier middleware's 401 makes no store call, and guards replays too", async () => {
  const api = library.endpoint();
  const guarded = middy(api.handle).before(fail(401)).use(api.middleware).use(errorHandler);
  expect([await send(guarded), library.faults.calls]).toEqual([{ statusCode: 401 }, []]);
  await send(api.handler);
  expect(await send(guarded)).toEqual({ statusCode: 401 });
});

test('an error that a later middleware makes a final response is stored', async () => {
  const api = library.endpoint(fail(400));
  const handler = api.handler.use(errorHandler);
  expect([await send(handler), await send(handler)]).toEqual([{ statusCode: 400 }, replayOf({ statusCode: 400 })]);
  expect(api.runs).toHaveLength(1);
});

test("a timeout that Middy's error handler has made a 500 does not free the key", async () => {
  const api = library.endpoint(() => new Promise(() => {}), {}, { timeoutEarlyInMillis: 500 });
  const handler = api.handler.use(httpErrorHandler({ logger: false }));
  expect((await send(handler, {}, lambdaContext(1500))).statusCode).toBe(500);
  expect([(await send(handler)).statusCode, api.runs.length]).toEqual([409, 1]);
});

test('an error handler that gives 500 to everything never sees a replay or a rejection', async () => {
  const api = library.endpoint();
  const handler = api.handler.onError(() => ({ statusCode: 500 }));
  const first = await send(handler);
  expect(await send(handler)).toEqual(replayOf(first));
  expect(codeOf(await send(handler, { body: {} }))).toBe('422 idempotency_key_reused');
});

test("minified, it reads the errors of another copy of the SDK's client", async () => {
  const outfile = packagePath('.scratch/minified.cjs');
  await build({
    entryPoints: [packagePath('lib/idempotency/index.ts')],
    outfile,
    bundle: true,
    minify: true,
    platform: 'node',
  });
  const { idempotency } = createRequire(import.meta.url)(outfile);
  for (const client of [library.database.client, library.database.documents]) {
    const handler = middy(created).use(idempotency({ client }));
    const key = `${library.key}${client.constructor.name}`;
    const first = await send(handler, { key });
    expect([first.statusCode, await send(handler, { key })]).toEqual([201, replayOf(first)]);
  }
});
