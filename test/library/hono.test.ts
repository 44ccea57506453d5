import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { Hono } from 'hono';
import { cors as honoCors } from 'hono/cors';
import { HTTPException } from 'hono/http-exception';
import { timeout } from 'hono/timeout';
import { validator } from 'hono/validator';
import { expect, test, vi } from 'vitest';
import { idempotency as forHono } from '../../lib/idempotency/adapters/hono/index.js';
import { GLOBAL, ORIGINS, upload, useAccounts } from '../support/accounts.js';
import { gate } from '../support/library.js';

const { headersWith, debit, credit, balances } = useAccounts();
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

test('a 504 that the handler itself throws frees the key at once', async () => {
  const handler = vi.fn((c) => c.text('ok')).mockRejectedValueOnce(new HTTPException(504));
  const app = new Hono().post('/', forHono(GLOBAL), handler);
  expect([(await send(app)).status, (await send(app)).status]).toEqual([504, 200]);
});

test.each([202, 503])('a timeout that answers %i between two writes commits neither', async (status) => {
  const between = gate();
  const overtake = (c, next) => Promise.race([next(), between.reached.then(nextTurn).then(() => c.text('', status))]);
  const app = new Hono()
    .onError((error, c) => c.text(error.message, 500))
    .post('/', forHono(GLOBAL), overtake, async (c) => {
      c.get('idempotency').write(debit());
      await between.pass();
      c.get('idempotency').write(credit());
      return c.text('done');
    });
  expect(await (await send(app)).text()).toContain('directly before the handler');
  between.open();
  expect([(await send(app)).status, await balances()]).toEqual([409, [0, 0]]);
});

test('a handler may write early directly behind it, and as its last act behind a validator', async () => {
  const transfer = (pause) => async (c) => {
    c.get('idempotency').write(debit());
    await pause();
    c.get('idempotency').write(credit());
    return c.text('done');
  };
  await send(new Hono().post('/', forHono(GLOBAL), transfer(nextTurn)));
  const validate = validator('json', (value) => value);
  await send(
    new Hono().use(forHono({ ...GLOBAL, name: 'other' })).post(
      '/',
      validate,
      transfer(() => {}),
    ),
  );
  expect(await balances()).toEqual([2, 2]);
});

test("what no route gave is not the key's response", async () => {
  const app = new Hono()
    .use(forHono(GLOBAL))
    .use('/old', async (c, _next) => c.redirect('/new', 308))
    .post('/new', (c) => c.text('ok'));
  const post = async (path, key) => await app.request(path, { method: 'POST', headers: { 'idempotency-key': key } });
  const [moved, missing] = [randomUUID(), randomUUID()];
  const responses = [
    await post('/old', moved),
    await post('/new', moved),
    await post('/no', missing),
    await post('/no', missing),
  ];
  expect(responses.map(({ status, headers }) => headers.get('idempotent-replayed') ?? status)).toEqual([
    308, 200, 404, 404,
  ]);
});
