import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import compress from '@fastify/compress';
import cors from '@fastify/cors';
import multipart from '@fastify/multipart';
import fastify from 'fastify';
import { expect, test, vi } from 'vitest';
import { idempotency } from '../../lib/idempotency/adapters/fastify/index.js';
import { GLOBAL, ORIGINS, upload, useAccounts } from '../support/accounts.js';
import { listen } from '../support/http-apps.js';
import { sendRaw } from '../support/http-request.js';
import { gate } from '../support/library.js';

const { headersWith, debit, credit, failing, balances } = useAccounts();
const config = { idempotency: true };
const nothing = (_app) => {};

/** One protected route. `before` and `after` add plugins and hooks on either side of ours. */
async function start(route, { before = nothing, after = nothing } = {}) {
  const app = fastify();
  await before(app);
  await app.register(idempotency, GLOBAL);
  await after(app);
  app.post('/', { config, ...route });
  const url = await listen((await app.ready()).routing);
  const send = ({ body = '{"a":1}', headers } = {}) => sendRaw(url, { body, headers: headersWith(headers) });
  return Object.assign(send, { app });
}

const order = () => ({ id: randomUUID(), passwordHash: 'secret' });
const schema = { response: { '2xx': { type: 'object', required: ['id'], properties: { id: { type: 'string' } } } } };

test.each([
  ['returns a value', () => order()],
  ['resolves with a value', async () => order()],
  ['sends', (reply) => void reply.send(order())],
  ['sends from a callback', (reply) => void setImmediate(() => reply.send(order()))],
  ['returns what it sends', async (reply) => reply.code(201).send(order())],
  ['awaits what it sends', async (reply) => void (await reply.send(order()))],
  ['sends and resolves with nothing', async (reply) => void reply.send(order())],
  ['returns a Response', () => Response.json({ id: randomUUID() }, { status: 201 })],
  ['returns a short stream', () => Readable.from(['{"id":', `"${randomUUID()}"}`])],
])('a handler that %s commits once, and its replay has passed the schema', async (_how, respond) => {
  const send = await start({
    schema,
    handler(request, reply) {
      request.idempotency.write(debit());
      return respond(reply);
    },
  });
  const first = await send();
  expect(Object.keys(JSON.parse(first.text))).toEqual(['id']);
  const retry = await send();
  expect(retry).toMatchObject({ status: first.status, text: first.text, replayed: true });
  expect([retry.headers['content-type'], await balances()]).toEqual([first.headers['content-type'], [1, 0]]);
});

test.each([
  ['throws after sending', async (reply) => void reply.send(order()).nothing.there],
  ['sends an error', (reply) => reply.send(new Error('No'))],
  ['gives what its schema refuses', () => ({})],
  ['goes on after sending', async (reply) => reply.code(400).send({}) && order()],
])('a handler that %s commits nothing, although the error becomes a 400', async (_how, respond) => {
  vi.spyOn(console, 'error').mockImplementation(() => {});
  const handler = vi.fn((request, reply) => {
    request.idempotency.write(debit());
    return respond(reply);
  });
  const send = await start({ schema, handler, errorHandler: (_error, _request, reply) => reply.code(400).send('Bad') });
  expect(await send()).toMatchObject({ status: 400, text: 'Bad' });
  await expect.poll(send).toMatchObject({ status: 400, replayed: false });
  expect([handler.mock.calls.length, await balances()]).toEqual([2, [0, 0]]);
});

test.each(['onRequest', 'preValidation', 'preHandler'])("a route's own %s hook authenticates replays", async (hook) => {
  const authenticate = async (request, reply) => (request.headers.authorization ? reply.code(401).send() : undefined);
  const send = await start({ [hook]: authenticate, handler: order });
  await send();
  expect([(await send({ headers: { authorization: 'revoked' } })).status, (await send()).replayed]).toEqual([
    401,
    true,
  ]);
});

test.each(['before', 'after'])('CORS, compression and an onSend hook may be registered %s it', async (side) => {
  async function register(app) {
    await app.register(cors, { origin: ORIGINS }).register(compress, { threshold: 0 });
    app.addHook('onSend', async (_request, _reply, payload) => `{"data":${await nextTurn(payload)}}`);
  }
  const send = await start({ handler: order }, { [side]: register });
  const first = await send({ headers: { origin: ORIGINS[0], 'accept-encoding': 'gzip' } });
  const plain = await send({ headers: { origin: ORIGINS[1] } });
  const packed = await send({ headers: { origin: 'https://c.example', 'accept-encoding': 'gzip' } });
  expect(JSON.parse(plain.text).data.id).toBeDefined();
  expect([gunzipSync(first.bytes), gunzipSync(packed.bytes)]).toEqual([plain.bytes, plain.bytes]);
  const origins = [first, plain, packed].map(({ headers }) => headers['access-control-allow-origin']);
  expect(origins).toEqual([...ORIGINS, undefined]);
});

test.each([
  [false, async (request) => (await request.file()).toBuffer()],
  [true, (request) => request.body.scan.toBuffer()],
  ['keyValues', (request) => request.body.scan],
])('an upload counts by its content, with attachFieldsToBody: %s', async (attachFieldsToBody, readFile) => {
  const before = (app) => app.register(multipart, { attachFieldsToBody });
  const send = await start({ handler: readFile }, { before });
  expect(await send(await upload('one'))).toMatchObject({ text: 'one', replayed: false });
  expect(await send(await upload('one'))).toMatchObject({ text: 'one', replayed: true });
  expect((await send(await upload('two'))).status).toBe(422);
  const { body, headers } = await upload('one');
  const injected = await send.app.inject({ method: 'POST', url: '/', body, headers: headersWith(headers) });
  expect([injected.body, injected.headers['idempotent-replayed']]).toEqual(['one', 'true']);
});

test.each([
  ['handlerTimeout', 503, (transfer) => ({ handlerTimeout: 1500, handler: transfer })],
  ["a hook's 202", 202, (transfer, preHandler) => ({ preHandler, handler: transfer })],
  [
    "a hook's 202, for a callback",
    202,
    (transfer, preHandler) => ({ preHandler, handler: (...call) => void transfer(...call).catch(() => {}) }),
  ],
])('%s between two writes commits neither, and no retry runs beside the handler', async (_kind, status, routeOf) => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  const between = gate();
  const transfer = vi.fn(async ({ idempotency }, reply) => {
    idempotency.write(debit());
    await between.pass();
    idempotency.write(credit());
    reply.send('done');
  });
  const timeOut = vi
    .fn(async () => {})
    .mockImplementationOnce(async (_request, reply) => void between.reached.then(() => reply.code(202).send()));
  const send = await start(routeOf(transfer, timeOut));
  // Fastify stops its own timer once it has read a body.
  const empty = { body: '', headers: { 'content-type': undefined } };
  expect([(await send(empty)).status, (await send(empty)).status]).toEqual([status, 409]);
  between.open();
  await expect.poll(() => logged.mock.calls.join()).toContain('nothing is stored');
  expect([transfer.mock.calls.length, await balances()]).toEqual([1, [0, 0]]);
});

test('what ifConditionFails returns passes the schema too', async () => {
  const handler = async ({ idempotency }) => {
    idempotency.write(failing(), { ifConditionFails: () => ({ ...order(), id: 'other' }) });
    return order();
  };
  const send = await start({ schema, handler });
  expect([(await send()).text, (await send()).text]).toEqual(Array(2).fill('{"id":"other"}'));
});

test("only routes that opt in need a key, and a route's options replace the plugin's", async () => {
  const after = (app) => app.post('/open', order);
  const send = await start({ config: { idempotency: { header: 'X-Key' } }, handler: order }, { after });
  expect((await send.app.inject({ method: 'POST', url: '/open' })).statusCode).toBe(200);
  expect([(await send()).status, (await send({ headers: { 'x-key': randomUUID() } })).status]).toEqual([400, 200]);
});

test('a route that was added before the plugin had loaded does not run unprotected', async () => {
  const handler = vi.fn(order);
  const app = fastify().register(idempotency, GLOBAL).post('/', { config }, handler);
  const response = await app.inject({ method: 'POST', url: '/', body: {}, headers: headersWith() });
  expect([response.json().message, handler.mock.calls]).toEqual([expect.stringContaining('await app.register'), []]);
});

test('a reply cannot be hijacked under a key, and can without one', async () => {
  const handler = async (_request, reply) => void reply.hijack().raw.end('raw');
  const send = await start({ config: { idempotency: { required: false } }, handler });
  expect((await send()).text).toContain('reply.send');
  expect((await send({ headers: { 'idempotency-key': undefined } })).text).toBe('raw');
});

test("an earlier hook's cookies go out with every response, and the handler's only once", async () => {
  const onRequest = async (_request, reply) => void reply.header('set-cookie', ['a=1', 'b=2']);
  const send = await start({ onRequest, handler: (_request, reply) => reply.header('set-cookie', 'c=3').send() });
  const cookies = async () => (await send()).headers['set-cookie'];
  expect([await cookies(), await cookies()]).toEqual([
    ['a=1', 'b=2', 'c=3'],
    ['a=1', 'b=2'],
  ]);
});
