import { randomBytes, randomUUID } from 'node:crypto';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { describe, expect, test, vi } from 'vitest';
import { newIdempotencyKey } from '../../lib/shared/timed-key.js';
import { APPS, listen } from '../support/http-apps.js';
import { multipart, sendRaw } from '../support/http-request.js';
import { gate, setClock, useLibrary } from '../support/library.js';

const library = useLibrary();
const order = ({ respond }) => respond({ headers: { Location: '/orders/1' }, body: randomUUID() });
const thing = (name, more) => ({ Put: { TableName: 'things', Item: { pk: `${library.key} ${name}` }, ...more } });
const things = async () =>
  (await library.database.items('things'))
    .filter(({ pk }) => pk.startsWith(library.key))
    .map(({ pk }) => pk.split(' ')[1])
    .sort();
const codeOf = ({ status, problem }) => `${status} ${problem?.code}`;
const objects = (count) => `[${'{},'.repeat(count)}{}]`;
const HEAVY_BODIES = [
  { body: gzipSync(objects(400_000)), headers: { 'content-encoding': 'gzip' } },
  { body: gzipSync(`"${' '.repeat(17e6)}"`), headers: { 'content-encoding': 'gzip' } },
  { body: objects(400_000) },
  { body: 'a&'.repeat(30_000), headers: { 'content-type': 'application/x-www-form-urlencoded' } },
  {
    body: '--x\r\nContent-Disposition: form-data; name="a"\r\n\r\n\r\n'.repeat(30_000),
    headers: { 'content-type': 'multipart/form-data; boundary=x' },
  },
];

describe.each(Object.entries(APPS))('%s', (name, createApp) => {
  async function start(handle = order, options = {}) {
    const api = { runs: [] };
    const counted = (call) => {
      api.runs.push(call);
      return handle(call, api.runs.length);
    };
    const url = await listen(createApp(counted, { name: 'orders', ...options }));
    api.send = ({ path = '/orders', body = '{"a":1,"b":2}', headers, ...more } = {}) =>
      sendRaw(url + path, {
        body,
        headers: { 'idempotency-key': library.key, 'x-user': 'ann', 'content-type': 'application/json', ...headers },
        ...more,
      });
    return api;
  }

  test('a new request takes two calls, and its replay one, with all but the cookie', async () => {
    const bytes = randomBytes(300);
    const api = await start(({ respond }) =>
      respond({ headers: { Location: '/orders/1', 'Set-Cookie': 'session=secret' }, body: bytes }),
    );
    const first = await api.send();
    const retry = await api.send({ body: '\ufeff{ "b": 2,\r\n"a": 1 }' });
    expect(first).toMatchObject({ status: 201, bytes, replayed: false, headers: { 'set-cookie': ['session=secret'] } });
    expect(retry).toMatchObject({ status: 201, bytes, replayed: true, headers: { location: '/orders/1' } });
    expect(retry.headers['set-cookie']).toBeUndefined();
    expect(api.runs.map(({ body }) => String(body))).toEqual(['{"a":1,"b":2}']);
    expect(library.faults.calls).toHaveLength(3);
  });

  test('a response without a body is replayed', async () => {
    const api = await start(({ respond }) => respond({ status: 204 }));
    await api.send({ body: '' });
    expect(await api.send({ body: '' })).toMatchObject({ status: 204, text: '', replayed: true });
  });

  test('a request without a usable key or a tenant is rejected before any call', async () => {
    const api = await start();
    const codeFor = async (headers) => codeOf(await api.send({ headers }));
    expect(await codeFor({ 'idempotency-key': undefined })).toBe('400 idempotency_key_missing');
    expect(await codeFor({ 'idempotency-key': ['a', 'b'] })).toBe('400 idempotency_key_invalid');
    expect(await codeFor({ 'idempotency-key': 'undefined' })).toBe('400 idempotency_key_invalid');
    expect(await codeFor({ 'x-user': undefined })).toBe('500 idempotency_tenant_unknown');
    expect([api.runs, library.faults.calls]).toEqual([[], []]);
  });

  test("another request under the key gets 422, and another tenant's runs", async () => {
    const api = await start();
    const first = await api.send({ body: '[9007199254740992]' });
    for (const other of [{ body: '[9007199254740993]' }, { path: '/orders?a=1' }, { method: 'PATCH' }]) {
      const { status, problem } = await api.send({ body: '[9007199254740992]', ...other });
      expect([status, problem.code, problem.outcome]).toEqual([422, 'idempotency_key_reused', undefined]);
    }
    const bobs = await api.send({ body: '[9007199254740992]', headers: { 'x-user': 'bob' } });
    expect([bobs.status, bobs.text === first.text, api.runs.length]).toEqual([201, false, 2]);
  });

  test('after a 503 the same request runs again, and another is not told to take a new key', async () => {
    const api = await start((call, run) => (run === 1 ? call.respond({ status: 503 }) : order(call)));
    await api.send();
    const { problem } = await api.send({ body: '{}' });
    expect(problem).toMatchObject({ status: 422, outcome: 'unknown' });
    expect(problem.detail).toContain('may have taken effect');
    expect((await api.send()).status).toBe(201);
    expect(api.runs[1].operation).toMatchObject({ operationId: api.runs[0].operation.operationId, attempt: 2 });
  });

  test('a timed key that is older than the TTL gets 412', async () => {
    const clock = setClock(Date.now() - 2 * 86400_000);
    const headers = { 'idempotency-key': newIdempotencyKey() };
    clock.mockRestore();
    const api = await start();
    expect([codeOf(await api.send({ headers })), api.runs]).toEqual(['412 idempotency_key_expired', []]);
    const upperCase = { 'idempotency-key': headers['idempotency-key'].toUpperCase() };
    expect((await api.send({ headers: upperCase })).status).toBe(412);
  });

  test('a client that disconnects leaves its key in use, and its retry gets the response', async () => {
    const hold = gate();
    const api = await start((call) => hold.pass().then(() => order(call)));
    const client = new AbortController();
    const first = api.send({ signal: client.signal });
    await hold.reached;
    client.abort();
    await expect(first).rejects.toThrow('aborted');
    const duplicate = await api.send();
    expect([codeOf(duplicate), duplicate.headers['retry-after']]).toEqual(['409 idempotency_key_in_use', '1']);
    hold.open();
    await expect.poll(api.send).toMatchObject({ status: 201, replayed: true });
    expect(api.runs).toHaveLength(1);
  });

  test('a response whose commit fails never reaches the client, nor do its headers', async () => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const api = await start();
    library.faults.inject('down', { skip: 1 });
    const response = await api.send();
    expect([codeOf(response), response.headers.location]).toEqual(['503 store_unavailable', undefined]);
  });

  test('a write that can never pass is an error that says so', async () => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const api = await start((call) => {
      call.operation.write(thing('lost', { TableName: 'absent' }));
      return order(call);
    });
    const { status, problem, headers } = await api.send();
    expect([status, problem, headers.location]).toEqual([500, undefined, undefined]);
  });

  test('a thrown error drops the writes, although it becomes a 4xx, and a returned 4xx keeps them', async () => {
    const api = await start(({ operation, respond }, run) => {
      operation.write(thing(run));
      if (run === 1) throw Object.assign(new Error('No such product'), { statusCode: 404 });
      return respond({ status: 402 });
    });
    expect([(await api.send()).status, await things()]).toEqual([404, []]);
    expect([(await api.send()).status, await things()]).toEqual([402, ['2']]);
    expect(await api.send()).toMatchObject({ status: 402, replayed: true });
  });

  // In NestJS it throws an HttpException instead, which nestjs.test.ts covers.
  test.skipIf(name.startsWith('NestJS')).each([
    ['with a key', {}, true],
    ['without a key', { 'idempotency-key': undefined }, false],
  ])('ifConditionFails responds as the handler does, %s', async (_kind, headers, isReplayed) => {
    const api = await start(
      (call) => {
        call.operation.write(thing('debit', { ConditionExpression: 'attribute_exists(pk)' }), {
          ifConditionFails: () => call.respond({ status: 402, body: 'No funds' }),
        });
        return order(call);
      },
      { required: false },
    );
    const first = await api.send({ headers });
    expect([first.status, first.text, first.headers.location]).toEqual([402, 'No funds', undefined]);
    expect(await api.send({ headers })).toMatchObject({ status: 402, text: 'No funds', replayed: isReplayed });
  });

  test('a form, a multipart body and a compressed body count by value, without the ignored fields', async () => {
    const api = await start(order, { ignoreFields: ['body.sentAt'] });
    const form = (body) => ({ body, headers: { 'content-type': 'application/x-www-form-urlencoded' } });
    const packed = (coding, body) => ({ body, headers: { 'content-encoding': coding } });
    const upload = (sentAt, content) =>
      multipart([
        ['sentAt', sentAt],
        ['scan', new File([content], 'счёт.pdf')],
      ]);
    const triples = [
      [form('a=1&b=x+y&sentAt=1'), form('sentAt=2&b=x%20y&a=1'), form('a=1&b=x%2By')],
      [await upload('1', 'one'), await upload('2', 'one'), await upload('1', 'two')],
      [
        packed('gzip', gzipSync('{"a":1,"sentAt":1}')),
        packed('br', brotliCompressSync('{"sentAt":2,"a":1}')),
        packed('gzip', gzipSync('{"a":2}')),
      ],
    ];
    for (const requests of triples) {
      const key = randomUUID();
      const statuses = [];
      for (const { body, headers } of requests) {
        statuses.push((await api.send({ body, headers: { ...headers, 'idempotency-key': key } })).status);
      }
      expect(statuses).toEqual([201, 201, 422]);
    }
    expect(api.runs.map(({ body }) => body)).toEqual(triples.map(([first]) => Buffer.from(first.body)));
  });

  test('a large body reaches the handler whole', async () => {
    const body = randomBytes(3e6);
    const api = await start();
    await api.send({ body, headers: { 'content-type': 'image/png', 'transfer-encoding': 'chunked' } });
    expect(api.runs[0].body.equals(body)).toBe(true);
  });

  test('a replay is compressed only for a caller that accepts it', async () => {
    const body = brotliCompressSync('заказ 1');
    const api = await start(({ respond }) => respond({ headers: { 'Content-Encoding': 'br' }, body }));
    const accepting = async (codings) => {
      const { headers, bytes } = await api.send({ headers: { 'accept-encoding': codings } });
      return [headers['content-encoding'], bytes];
    };
    for (const codings of ['br', 'gzip, BR;q=0.5', '*']) expect(await accepting(codings)).toEqual(['br', body]);
    for (const codings of ['identity', 'gzip', 'br;q=0, *', undefined]) {
      expect(await accepting(codings)).toEqual([undefined, Buffer.from('заказ 1')]);
    }
  });

  test('a stream gets an error that names it, and does not run again at once', async () => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const endless = () => new ReadableStream({ start: (stream) => stream.enqueue(Buffer.from('data: 1\n\n')) });
    const api = await start(({ respond }) =>
      respond({ headers: { 'Content-Type': 'text/event-stream' }, body: endless() }),
    );
    expect((await api.send()).problem).toMatchObject({ status: 500, detail: expect.stringContaining('streamed') });
    await api.send();
    expect(api.runs).toHaveLength(1);
  });

  test('`methods` says which requests take keys', async () => {
    const api = await start(order, { methods: ['put'] });
    for (const method of ['PUT', 'PUT', 'POST', 'POST']) expect((await api.send({ method })).status).toBe(201);
    expect(api.runs).toHaveLength(3);
  });

  test('by default a PUT or DELETE needs no key, and is protected if it has one', async () => {
    const api = await start();
    for (const method of ['PUT', 'DELETE']) {
      const send = (key) => api.send({ method, body: '', headers: { 'idempotency-key': key } });
      const key = randomUUID();
      const responses = [await send(undefined), await send(undefined), await send(key), await send(key)];
      expect(responses.map(({ status, replayed }) => replayed || status)).toEqual([201, 201, 201, true]);
    }
    expect(api.runs).toHaveLength(6);
  });

  test("a service has its own keys at any address, and never gets another's response", async () => {
    const [orders, invoices] = [await start(), await start(order, { name: 'invoices' })];
    const first = await orders.send();
    expect((await orders.send({ headers: { host: 'orders.example' } })).text).toBe(first.text);
    expect(await invoices.send()).toMatchObject({ status: 201, replayed: false });
  });

  test.each([
    ['thrown', () => Promise.reject(Object.assign(new Error('No such user'), { statusCode: 404, expose: true }))],
    ['returned', ({ respond }) => respond({ status: 429 })],
  ])('under atMostOnce, a 4xx that is %s after the effect does not let it run again', async (_how, handle) => {
    const api = await start(handle, { atMostOnce: true });
    await api.send();
    await library.database.endLeases();
    expect([codeOf(await api.send()), api.runs.length]).toEqual(['500 idempotency_outcome_unknown', 1]);
  });

  test('a body that would parse to far more memory than it takes gets 413', async () => {
    const api = await start();
    for (const request of HEAVY_BODIES) expect(codeOf(await api.send(request))).toBe('413 request_too_large');
    expect([api.runs, library.faults.calls]).toEqual([[], []]);
  });
});
