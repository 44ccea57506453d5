import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocumentClient, GetCommand, PutCommand } from '@aws-sdk/lib-dynamodb';
import { describe, expect, test, vi } from 'vitest';
import { withIdempotency } from '../../lib/idempotency/index.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { listen } from '../support/http-apps.js';
import { codeOf, created, gate, replayOf, setClock, useLibrary } from '../support/library.js';

const library = useLibrary();
const recordOf = async ({ operationId }) => (await library.keys()).find((item) => item.operationId === operationId);
const clientWith = (options) => new DynamoDBClient({ endpoint: library.faults.endpoint, ...options });
const thing = (pk, fields = {}) => ({ Put: { TableName: 'things', Item: { pk, ...fields } } });
const things = async (prefix) => (await library.database.items('things')).filter(({ pk }) => pk.startsWith(prefix));

test('a new request takes two calls and its replay one', async () => {
  const api = library.endpoint();
  const first = await api.send();
  expect(library.faults.calls.map(({ operation }) => operation)).toEqual(['PutItem', 'PutItem']);
  expect(await api.send()).toEqual(replayOf(first));
  expect(library.faults.calls).toHaveLength(3);
  expect(api.outcomes.map(({ outcome }) => outcome)).toEqual(['new', 'replayed']);
});

test('duplicates of a running request get 409, another body 422, and neither changes anything', async () => {
  const hold = gate();
  const api = library.endpoint(() => hold.pass().then(created));
  const first = api.send();
  await hold.reached;
  const running = await recordOf(api.runs[0]);
  for (const duplicate of await Promise.all([api.send(), api.send()])) {
    expect(codeOf(duplicate)).toBe('409 idempotency_key_in_use');
    expect(duplicate.headers).toEqual({ 'Content-Type': 'application/problem+json', 'Retry-After': '1' });
  }
  expect(codeOf(await api.send({ body: { amount: 2 } }))).toBe('422 idempotency_key_reused');
  expect(await recordOf(api.runs[0])).toEqual(running);
  hold.open();
  const response = await first;
  expect(codeOf(await api.send({ body: { amount: 2 } }))).toBe('422 idempotency_key_reused');
  expect(await api.send()).toEqual(replayOf(response));
  expect(api.runs).toHaveLength(1);
});

test.each([200, 204, 303, 400, 402, 404, 422])('a %i is stored', async (statusCode) => {
  const api = library.endpoint(() => ({ statusCode }));
  await api.send();
  expect(await api.send()).toEqual(replayOf({ statusCode }));
  expect(api.runs).toHaveLength(1);
});

test.each([401, 403, 409, 413, 415, 425, 429, 500, 503])(
  'after a %i the same operation runs again',
  async (statusCode) => {
    const api = library.endpoint((_event, _context, run) => (run === 1 ? { statusCode } : created()));
    expect(await api.send()).toEqual({ statusCode });
    expect(codeOf(await api.send({ body: { amount: 2 } }))).toBe('422 idempotency_key_reused');
    expect((await api.send()).statusCode).toBe(201);
    const { operationId, startedAtMs } = api.runs[0];
    expect(api.runs[1]).toMatchObject({ operationId, startedAtMs, attempt: 2 });
    expect(api.outcomes.at(-1)).toMatchObject({ outcome: 'new', tookOver: true });
  },
);

test("a handler's error goes on to the caller, drops its writes and keeps the key", async () => {
  const api = library.endpoint((_event, { idempotency }, run) => {
    idempotency.write(thing(`${library.key}-${run}`));
    if (run === 1) throw new Error('boom');
    return created();
  });
  await expect(api.send()).rejects.toThrow('boom');
  expect((await api.send()).statusCode).toBe(201);
  expect(api.runs[1].operationId).toBe(api.runs[0].operationId);
  expect(await things(library.key)).toEqual([{ pk: `${library.key}-2` }]);
});

test.each(['succeeds', 'throws'])('an attempt that outlives its lease and then %s changes nothing', async (ending) => {
  const hold = gate();
  const api = library.endpoint(async (_event, { idempotency }, run) => {
    if (run === 1) await hold.pass();
    if (run === 1 && ending === 'throws') throw new Error('late');
    idempotency.write(thing(library.key, { run }));
    return created();
  });
  const late = api.send();
  await hold.reached;
  await library.database.endLeases();
  const second = await api.send();
  const stored = await recordOf(api.runs[0]);
  hold.open();
  expect(codeOf(await late)).toBe('409 idempotency_key_in_use');
  expect(api.outcomes.at(-1)).toMatchObject({ outcome: 'failed', code: 'idempotency_key_in_use' });
  expect(await recordOf(api.runs[0])).toEqual(stored);
  expect(await things(library.key)).toEqual([{ pk: library.key, run: 2 }]);
  expect(await api.send()).toEqual(replayOf(second));
});

describe('time', () => {
  const NOW_MS = Date.now() + 0.25e3 - (Date.now() % 1000);
  const tenSeconds = () => ({ getRemainingTimeInMillis: () => 10_000 });

  test('the lease ends 1.5 s after the deadline, to the millisecond', async () => {
    const api = library.endpoint((_event, _context, run) => (run === 1 ? hold.pass() : created()));
    const hold = gate();
    setClock(NOW_MS);
    const first = api.send({}, tenSeconds());
    await hold.reached;
    setClock(NOW_MS + 11_499);
    expect((await api.send()).statusCode).toBe(409);
    setClock(NOW_MS + 11_500);
    expect((await api.send()).statusCode).toBe(201);
    hold.open();
    await first;
  });

  test('a response lives for the TTL, to the millisecond, though the TTL attribute is whole seconds', async () => {
    const api = library.endpoint(created, { ttlSeconds: 600 });
    setClock(NOW_MS);
    const first = await api.send();
    expect((await recordOf(api.runs[0])).expiresAt).toBe((NOW_MS + 600_750) / 1000);
    setClock(NOW_MS + 599_999);
    expect(await api.send()).toEqual(replayOf(first));
    setClock(NOW_MS + 600_000);
    expect((await api.send({ body: { amount: 2 } })).statusCode).toBe(201);
    expect(api.runs[1].attempt).toBe(1);
    expect(api.runs[1].operationId).not.toBe(api.runs[0].operationId);
  });

  test('a key with no response stays one operation for 30 days, however short the TTL', async () => {
    const api = library.endpoint(() => ({ statusCode: 503 }), { ttlSeconds: 1 });
    setClock(NOW_MS);
    await api.send();
    setClock(NOW_MS + 30 * 86400_000 - 1);
    await api.send();
    expect(api.runs[1].operationId).toBe(api.runs[0].operationId);
  });

  test("a handler that throws its signal's reason gives a 503", async () => {
    const handler = withIdempotency(async (_event, { idempotency: { signal } }) => {
      await once(signal, 'abort');
      throw signal.reason;
    });
    expect(codeOf(await handler(httpEvent({ key: library.key }), lambdaContext(2000)))).toBe('503 timed_out');
  });

  test.each([0, -5])('with %i ms left no key is taken', async (remainingMs) => {
    const api = library.endpoint();
    expect((await api.send({}, { getRemainingTimeInMillis: () => remainingMs })).statusCode).toBe(503);
    expect([library.faults.calls, api.runs]).toEqual([[], []]);
  });

  test.each([{}, { getRemainingTimeInMillis: () => Number.NaN }])(
    'with no timer the lease is finite',
    async (context) => {
      setClock(NOW_MS);
      const api = library.endpoint(
        async (_event, { idempotency }) => ({ statusCode: 200, body: await recordOf(idempotency) }),
        {},
        { timeoutEarlyInMillis: 0 },
      );
      expect((await api.send({}, context)).body.leaseEndsAtMs).toBe(NOW_MS + 30_000);
    },
  );

  test.each([
    ['throws', {}, 503],
    ['throws early', { timeoutEarlyInMillis: 700 }, 503],
    ['gives 408', { timeoutEarlyInMillis: 300, timeoutEarlyResponse: () => ({ statusCode: 408 }) }, 408],
  ])("when Middy's timeout %s, the key is neither released nor completed", async (_name, middyOptions, status) => {
    const api = library.endpoint(() => gate().pass(), {}, middyOptions);
    expect((await api.send({}, lambdaContext(1500))).statusCode).toBe(status);
    expect(await recordOf(api.runs[0])).toMatchObject({ state: 'running' });
    expect(api.outcomes).toMatchObject([{ outcome: 'failed', code: 'timed_out' }]);
  });
});

describe('the store', () => {
  test('when it is down nothing runs', async () => {
    const api = library.endpoint();
    library.faults.inject('down');
    const response = await api.send();
    expect([codeOf(response), response.headers['Retry-After'], api.runs]).toEqual(['503 store_unavailable', '1', []]);
  });

  test('when it hangs the response is 503, before the deadline', async () => {
    const api = library.endpoint();
    library.faults.inject('hold');
    expect(codeOf(await api.send({}, lambdaContext(500)))).toBe('503 store_unavailable');
  });

  test('when every save fails the response is 503, and the retry is the same operation', async () => {
    const api = library.endpoint();
    library.faults.inject('down', { skip: 1 });
    expect(codeOf(await api.send())).toBe('503 store_unavailable');
    library.faults.heal();
    await library.database.endLeases();
    expect((await api.send()).statusCode).toBe(201);
    expect(api.runs[1].operationId).toBe(api.runs[0].operationId);
  });

  test.each([
    ['loseReply', 0, 1],
    ['loseReply', 1, 1],
    ['conflict', 0, 3],
    ['conflict', 1, 3],
  ])('a %s at call %i goes unnoticed, with and without writes', async (kind, skip, times) => {
    for (const hasWrites of [false, true]) {
      const api = library.endpoint((_event, { idempotency }) => {
        if (hasWrites)
          idempotency.write({ Put: { ...thing(library.key).Put, ConditionExpression: 'attribute_not_exists(pk)' } });
        return created();
      });
      const fault = library.faults.inject(kind, { skip, times });
      const first = await api.send({ key: library.key + hasWrites });
      await fault.hit;
      expect(first.headers).toEqual({ Location: '/things/1' });
      expect(await api.send({ key: library.key + hasWrites })).toEqual(replayOf(first));
      expect(api.runs).toHaveLength(1);
    }
  });

  test('a commit that landed though every reply was lost is still the response', async () => {
    const api = library.endpoint();
    library.faults.inject('loseReply', { skip: 1, times: 4 });
    const first = await api.send();
    expect(first.statusCode).toBe(201);
    expect(await api.send()).toEqual(replayOf(first));
  });

  test('a record of a later format is never guessed at', async () => {
    const api = library.endpoint(() => ({ statusCode: 503 }));
    await api.send();
    const Item = { ...(await recordOf(api.runs[0])), format: 4 };
    await library.database.documents.send(new PutCommand({ TableName: library.database.tableName, Item }));
    await expect(api.send()).rejects.toThrow('format 4');
    expect(api.runs).toHaveLength(1);
  });

  test.each([
    ['a plain client that caches its middleware', (client) => client],
    ['a bare send', (client) => ({ send: (command) => client.send(command, {}) })],
  ])('%s works', async (_name, wrap) => {
    const api = library.endpoint(created, { client: wrap(clientWith({ cacheMiddleware: true })) });
    const first = await api.send();
    expect(await api.send()).toEqual(replayOf(first));
  });

  test("a user's document client works, and neither takes nor imposes marshalling options", async () => {
    const client = DynamoDBDocumentClient.from(clientWith({}), { unmarshallOptions: { wrapNumbers: true } });
    const api = library.endpoint(
      (_event, { idempotency }, run) => {
        idempotency.write(thing(library.key, { run, nested: { absent: undefined } }));
        return run === 1 ? { statusCode: 503 } : created();
      },
      { client },
    );
    await api.send();
    expect([(await api.send()).statusCode, api.runs[1].attempt]).toEqual([201, 2]);
    const { Item } = await client.send(new GetCommand({ TableName: 'things', Key: { pk: library.key } }));
    expect(Item.run).toEqual({ value: '2' });
  });

  test('a missing table is thrown with its cause, and is no 503', async () => {
    const api = library.endpoint(created, { tableName: 'absent' });
    const error = await api.send().catch((thrown) => thrown);
    expect([error.name, error.cause.name]).toEqual(['PermanentStoreError', 'ResourceNotFoundException']);
    expect(error.message).toContain('"absent"');
    expect([api.runs, api.outcomes.map(({ outcome }) => outcome)]).toEqual([[], ['failed']]);
  });

  test('a table with another key is told which one it needs', async () => {
    await library.database.createTable('powertools', { partitionKey: 'id' });
    await expect(library.endpoint(created, { tableName: 'powertools' }).send()).rejects.toThrow('partition key "pk"');
  });

  test('a denied action is thrown with its cause, and is no 503', async () => {
    const endpoint = await listen((_req, res) => {
      const denial = { __type: 'com.amazon.coral.service#AccessDeniedException', Message: 'No dynamodb:PutItem' };
      res.writeHead(400, { 'content-type': 'application/x-amz-json-1.0' }).end(JSON.stringify(denial));
    });
    const api = library.endpoint(created, { client: clientWith({ endpoint }) });
    const error = await api.send().catch((thrown) => thrown);
    expect([error.name, error.cause.name, api.runs]).toEqual(['PermanentStoreError', 'AccessDeniedException', []]);
    expect(error.message).toContain('dynamodb:PutItem');
  });

  test('it holds neither the raw key nor the request', async () => {
    const api = library.endpoint();
    await api.send({ body: { card: 'secret-body' } });
    expect(JSON.stringify(library.faults.calls.map(({ body }) => body))).not.toMatch(
      new RegExp(`${library.key}|secret-body`),
    );
  });
});

describe('responses', () => {
  test.each([[undefined], [null], [0], [false], [''], [{ ok: true, cookies: ['a'] }], [[1]]])(
    '%j is stored as it is',
    async (result) => {
      const api = library.endpoint(() => result);
      expect([await api.send(), await api.send()]).toEqual([result, result]);
      expect(api.runs).toHaveLength(1);
    },
  );

  test.each([
    ['an undefined header', { headers: { 'X-Absent': undefined }, body: 'ok' }, 3],
    ['bytes', { isBase64Encoded: true, body: Buffer.from([0, 0xfe, 0xff]).toString('base64') }, 3],
    ['other scripts and half a surrogate pair', { body: '支払い 💳 \ud83d'.repeat(2000) }, 3],
    ['6 MB that compress', { body: 'x'.repeat(6e6) }, 3],
    ['500 KB that do not', { body: randomBytes(500_000).toString('base64') }, 7],
    ['6 MB that do not', { body: randomBytes(4.6e6).toString('base64') }, 29],
  ])('a response with %s is replayed whole', async (_name, fields, maxCalls) => {
    const api = library.endpoint(() => ({ statusCode: 200, ...fields }));
    const first = await api.send({}, lambdaContext(30_000));
    const replay = await api.send({}, lambdaContext(30_000));
    expect(replay.body === fields.body).toBe(true);
    expect({ ...replay, body: '' }).toEqual({ ...replayOf(first), body: '' });
    expect(api.runs).toHaveLength(1);
    expect(library.faults.calls.length).toBeLessThanOrEqual(maxCalls);
  });

  test('each part of a large response names its format', async () => {
    const api = library.endpoint(() => ({ statusCode: 200, body: randomBytes(500_000).toString('base64') }));
    await api.send({}, lambdaContext(30_000));
    const parts = (await library.keys()).filter(({ part }) => part);
    expect(new Set(parts.map(({ format }) => format))).toEqual(new Set([3]));
  });

  test('a large response whose parts were not all saved is not stored', async () => {
    const api = library.endpoint(() => ({ statusCode: 200, body: randomBytes(600_000).toString('base64') }));
    library.faults.inject('down', { on: ({ body }) => /"part#[^"]+#1"/.test(body) });
    expect((await api.send()).statusCode).toBe(503);
    library.faults.heal();
    const second = await api.send();
    expect((await api.send()).body === second.body).toBe(true);
  });

  test('a key whose response is a payment with five metadata fields takes one write unit', async () => {
    const id = (prefix) => `${prefix}_${randomBytes(16).toString('hex')}`;
    const at = new Date().toISOString();
    const payment = {
      ...{ id: id('pay'), status: 'succeeded', amount: 12_900, amountCaptured: 12_900, amountRefunded: 0 },
      ...{
        currency: 'usd',
        customer: id('cus'),
        paymentMethod: id('pm'),
        providerId: id('pi'),
        reference: id('order'),
      },
      ...{ description: 'Two tickets', failure: null, nextAction: null, refunds: [], disputes: [] },
      ...{ createdAt: at, updatedAt: at, succeededAt: at },
      metadata: Object.fromEntries(['cart', 'shop', 'user', 'campaign', 'session'].map((name) => [name, id(name)])),
    };
    const headers = { 'Content-Type': 'application/json', Location: `/payments/${payment.id}` };
    const api = library.endpoint(() => ({ statusCode: 201, headers, body: JSON.stringify(payment) }));
    await api.send({ path: '/payments' });
    // A number takes a byte for every two digits, and one more.
    const sizeOf = (value) => (typeof value === 'number' ? Math.ceil(`${value}`.length / 2) + 1 : value.length);
    const attributes = Object.entries(await recordOf(api.runs[0]));
    expect(attributes.reduce((sum, [name, value]) => sum + name.length + sizeOf(value), 0)).toBeLessThan(1024);
  });

  test('cookies go out once and are never stored', async () => {
    const cookies = {
      cookies: ['s=one'],
      headers: { 'SET-COOKIE': 's=two' },
      multiValueHeaders: { 'Set-Cookie': ['s=three'] },
    };
    const api = library.endpoint(() => ({ statusCode: 200, ...cookies }));
    expect(await api.send()).toMatchObject(cookies);
    expect(await api.send()).toEqual(replayOf({ statusCode: 200, multiValueHeaders: {} }));
    expect(JSON.stringify(await recordOf(api.runs[0]))).not.toContain('s=');
  });

  test('a stream is not stored, and the log says why', async () => {
    const log = vi.spyOn(console, 'error').mockImplementation(() => {});
    const api = library.endpoint(() => ({ statusCode: 200, body: new Response('x').body }));
    await api.send();
    expect(log.mock.calls).toEqual([[expect.stringContaining('stream')]]);
    expect(codeOf(await api.send())).toBe('500 idempotency_result_not_stored');
    expect(api.runs).toHaveLength(1);
  });
});

describe("the handler's writes", () => {
  const guarded = () => ({ Put: { ...thing(library.key).Put, ConditionExpression: 'attribute_not_exists(pk)' } });
  const occupy = () => library.database.documents.send(new PutCommand(thing(library.key, { by: 'rival' }).Put));

  test('a failed condition is for the handler to decide, from the current item', async () => {
    await occupy();
    const api = library.endpoint((_event, { idempotency }) => {
      idempotency.write(thing(`${library.key}-dropped`));
      idempotency.write(guarded(), {
        ifConditionFails(current) {
          idempotency.write(thing(`${library.key}-instead`));
          return { statusCode: 402, body: current.by };
        },
      });
      return created();
    });
    expect(await api.send()).toEqual({ statusCode: 402, body: 'rival' });
    expect(await api.send()).toEqual(replayOf({ statusCode: 402, body: 'rival' }));
    expect((await things(`${library.key}-`)).map(({ pk }) => pk)).toEqual([`${library.key}-instead`]);
  });

  test('with no one to decide again, it is a 409 and the retry runs', async () => {
    await occupy();
    const api = library.endpoint((_event, { idempotency }, run) => {
      if (run === 1) idempotency.write(guarded());
      return created();
    });
    expect(codeOf(await api.send())).toBe('409 write_conflict');
    expect((await api.send()).statusCode).toBe(201);
  });

  test.each([
    ['a Date', () => thing(library.key, { at: new Date() }), /^Write 2 \(Put on "things"\).*Unsupported type/],
    ['no action', () => thing(library.key).Put, /^Write 2 \(no action\)/],
    ['a missing table', () => ({ Delete: { TableName: 'absent', Key: { pk: 'a' } } }), /Delete on "absent"/],
    ['no key', () => ({ Put: { TableName: 'things', Item: { id: 'a' } } }), /Put on "things"/],
  ])('a write with %s is an error that names it', async (_name, write, message) => {
    const api = library.endpoint((_event, { idempotency }) => {
      idempotency.write(thing(`${library.key}-first`));
      idempotency.write(write());
      return created();
    });
    const error = await api.send().catch((thrown) => thrown);
    expect([error.name, error.message]).toEqual(['PermanentStoreError', expect.stringMatching(message)]);
    expect([await things(library.key), api.outcomes.map(({ outcome }) => outcome)]).toEqual([[], ['failed']]);
  });

  test('an error while deciding again frees the key', async () => {
    await occupy();
    const api = library.endpoint((_event, { idempotency }) => {
      idempotency.write(guarded(), { ifConditionFails: () => Promise.reject(new Error('boom')) });
      return created();
    });
    await expect(api.send()).rejects.toThrow('boom');
    expect(await recordOf(api.runs[0])).toMatchObject({ state: 'interrupted' });
  });
});
