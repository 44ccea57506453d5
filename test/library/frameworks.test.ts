import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { build } from 'esbuild';
import { Hono } from 'hono';
import { cors as honoCors } from 'hono/cors';
import { HTTPException } from 'hono/http-exception';
import { timeout } from 'hono/timeout';
import { validator } from 'hono/validator';
import { describe, expect, test, vi } from 'vitest';
import { idempotency as forExpress } from '../../lib/idempotency/adapters/express/index.js';
import { withIdempotency } from '../../lib/idempotency/adapters/fetch/index.js';
import { idempotency as forHono } from '../../lib/idempotency/adapters/hono/index.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { multipart } from '../support/http-request.js';
import { gate, useLibrary } from '../support/library.js';

// What is particular to each framework. The contract that they share is in http-contract.test.ts.

const library = useLibrary();
const GLOBAL = { name: 'shop', tenant: 'global' };
const ORIGINS = ['https://a.example', 'https://b.example'];
const headersWith = (headers) => ({ 'idempotency-key': library.key, 'content-type': 'application/json', ...headers });
const upload = (content) =>
  multipart([
    ['note', 'a'],
    ['scan', new File([content], 'a.txt')],
  ]);

test.each([
  ['Express', forExpress],
  ['Hono', forHono],
  ['fetch', (options) => withIdempotency(() => {}, options)],
])('%s needs a tenant and a name at start-up', (_name, create) => {
  expect(() => create({ tenant: 'global' })).toThrow('option "name" is required');
  for (const options of [undefined, {}]) expect(() => create(options)).toThrow('option "tenant" is required');
});

test.each(['express', 'hono', 'fetch'])(
  'the %s adapter imports no framework and no AWS SDK until it needs one',
  async (name) => {
    const { metafile } = await build({
      entryPoints: [packagePath(`lib/idempotency/adapters/${name}/index.ts`)],
      external: ['*/dynamodb-store.js'],
      packages: 'external',
      platform: 'node',
      format: 'esm',
      bundle: true,
      metafile: true,
      write: false,
    });
    const eager = Object.values(metafile.outputs)[0].imports.filter(
      ({ kind, path }) => kind !== 'dynamic-import' && !path.startsWith('node:'),
    );
    expect(eager.map(({ path }) => path)).toEqual(['lossless-json']);
  },
);

describe('Hono', () => {
  const send = (app, { headers, body = '{"a":1}' } = {}) =>
    app.request('/', { method: 'POST', body, headers: headersWith(headers) });

  test("earlier middleware authenticates replays, and gives each response its own request's headers", async () => {
    const app = new Hono()
      .use(honoCors({ origin: ORIGINS }), async (c, next) => {
        if (c.req.header('authorization')) throw new HTTPException(401);
        c.header('X-Request-Id', randomUUID());
        c.header('Cache-Control', 'max-age=60');
        await next();
      })
      .post('/', forHono(GLOBAL), (c) => {
        c.header('Cache-Control', 'no-store');
        return c.json({ id: randomUUID() }, 201);
      });
    const from = (origin, body) => send(app, { headers: { origin }, body });
    const responses = [
      await from(ORIGINS[0]),
      await from(ORIGINS[1]),
      await from('https://c.example'),
      await from(ORIGINS[1], '1'),
    ];
    const all = (name) => responses.map(({ headers }) => headers.get(name));
    expect(all('access-control-allow-origin')).toEqual([ORIGINS[0], ORIGINS[1], null, ORIGINS[1]]);
    expect(all('cache-control')).toEqual(['no-store', 'no-store', 'no-store', 'max-age=60']);
    expect(new Set(all('x-request-id')).size).toBe(4);
    expect((await send(app, { headers: { authorization: 'revoked' } })).status).toBe(401);
  });

  test.each([
    ['json', (text) => ({ body: JSON.stringify({ text }) })],
    ['form', upload],
  ])('a %s validator may come before or after', async (target, requestWith) => {
    const validate = validator(target, (value) => value);
    const handler = (c) => c.json({ id: randomUUID(), fields: Object.keys(c.req.valid(target)) }, 201);
    const parserFirst = new Hono().post('/', validate, forHono(GLOBAL), handler);
    const parserLast = new Hono().post('/', forHono(GLOBAL), validate, handler);
    const first = await (await send(parserLast, await requestWith('one'))).json();
    expect(first.fields).not.toEqual([]);
    expect(await (await send(parserFirst, await requestWith('one'))).json()).toEqual(first);
    expect((await send(parserFirst, await requestWith('two'))).status).toBe(422);
  });

  test('after timeout() no retry runs beside the handler', async () => {
    const handler = vi.fn(() => gate().pass());
    const app = new Hono().post('/', forHono(GLOBAL), timeout(10), handler);
    expect([(await send(app)).status, (await send(app)).status, handler.mock.calls.length]).toEqual([504, 409, 1]);
  });

  test('a second idempotency() on one request says so', async () => {
    const app = new Hono().use(forHono(GLOBAL)).post('/', forHono(GLOBAL), (c) => c.text('ok'));
    expect(await (await send(app.onError((error, c) => c.text(error.message, 500)))).text()).toContain('twice');
  });

  test('under atMostOnce, a thrown HTTPException of 4xx lets the retry run', async () => {
    const handler = vi.fn((c) => c.text('ok')).mockRejectedValueOnce(new HTTPException(429));
    const app = new Hono().post('/', forHono({ ...GLOBAL, atMostOnce: true }), handler);
    expect([(await send(app)).status, (await send(app)).status]).toEqual([429, 200]);
  });
});

describe('fetch', () => {
  const request = (method = 'POST') =>
    new Request('https://shop.example/', { method, body: '1', headers: headersWith() });

  test("the framework's further arguments are passed on, and immutable responses are replayed", async () => {
    const handler = withIdempotency(
      (_request, { params }) => Response.redirect(`https://shop.example/${params.id}`, 303),
      GLOBAL,
    );
    await handler(request(), { params: { id: 1 } });
    const { status, headers } = await handler(request(), { params: { id: 2 } });
    expect([status, headers.get('location')]).toEqual([303, 'https://shop.example/1']);
  });

  test('a body that never ends is a stream, unless the request takes no key', async () => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const handler = withIdempotency(() => new Response(new ReadableStream()), GLOBAL);
    expect((await (await handler(request())).json()).detail).toContain('streamed');
    expect((await handler(request('PUT'))).body.locked).toBe(false);
  });

  test('a garbage collection leaves the body readable', async () => {
    setFlagsFromString('--expose-gc');
    const collectGarbage = runInNewContext('gc');
    const handler = withIdempotency(async (incoming) => {
      for (let round = 0; round < 3; round++) await sleep(5, collectGarbage());
      return new Response(await incoming.text());
    }, GLOBAL);
    expect(await (await handler(request())).text()).toBe('1');
  });

  test('a request whose body has been read is never taken as equal', async () => {
    const used = request();
    await used.text();
    await expect(withIdempotency(() => new Response(), GLOBAL)(used)).rejects.toThrow('request.clone()');
  });
});
