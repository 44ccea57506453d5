import { GetCommand, PutCommand } from '@aws-sdk/lib-dynamodb';
import { describe, expect, test, vi } from 'vitest';
import { idempotency } from '../../lib/idempotency/index.js';
import { lambdaContext } from '../../lib/testing/index.js';
import { codeOf, created, gate, replayOf, setClock, useLibrary } from '../support/library.js';

const library = useLibrary();

test.each([
  [{ ttl: 60 }, 'no option "ttl"'],
  [{ ttlSeconds: 0 }, '"ttlSeconds"'],
  [{ ttlSeconds: '60' }, '"ttlSeconds"'],
  [{ waitMs: Number.NaN }, '"waitMs"'],
  [{ tenant: 'acme' }, '"tenant"'],
  [{ header: 'Request Id' }, '"header"'],
  [{ header: 'X-Id', key: () => 'a' }, '"key"'],
  [{ ignoreFields: ['sentAt'] }, '"ignoreFields"'],
  [{ required: 'no' }, '"required"'],
  [{ client: {} }, '"client"'],
  [{ store: {} }, '"store"'],
  [{ store: { put() {} }, tableName: 'keys' }, '"store"'],
  [{ atMostOnce: true, writesOnly: true }, '"atMostOnce"'],
])('%j fails at start-up and names itself', (options, name) => {
  expect(() => idempotency(options)).toThrow(name);
});

test('a missing table fails at start-up', () => {
  vi.stubEnv('IDEMPOTENCY_TABLE_NAME', '');
  expect(() => idempotency()).toThrow('IDEMPOTENCY_TABLE_NAME');
  vi.stubEnv('IDEMPOTENCY_TABLE_NAME', library.database.tableName);
});

test('required: false runs a request with no key every time, makes its writes, and stores no key', async () => {
  const before = await library.keys();
  const api = library.endpoint(
    (_event, { idempotency }) => {
      idempotency.write({ Put: { TableName: 'things', Item: { pk: idempotency.operationId, test: library.key } } });
      return created();
    },
    { required: false },
  );
  await api.send({ key: undefined });
  await api.send({ key: undefined });
  expect(await library.keys()).toEqual(before);
  expect((await library.database.items('things')).filter((item) => item.test === library.key)).toHaveLength(2);
  expect(codeOf(await api.send({ key: '' }))).toBe('400 idempotency_key_invalid');
  await api.send();
  await api.send();
  expect(api.runs).toHaveLength(3);
});

test('a write with no key is not refused by its own resend', async () => {
  const put = { TableName: 'things', Item: { pk: library.key }, ConditionExpression: 'attribute_not_exists(pk)' };
  const api = library.endpoint((_event, { idempotency }) => created(idempotency.write({ Put: put })), {
    required: false,
  });
  library.faults.inject('loseReply');
  expect((await api.send({ key: undefined })).statusCode).toBe(201);
});

test('header and key say where the key is', async () => {
  const byHeader = library.endpoint(created, { header: 'X-Request-Id' });
  expect((await byHeader.send()).body).toContain('X-Request-Id header is missing');
  const first = await byHeader.send({ headers: { 'x-request-id': library.key } });
  expect(await byHeader.send({ headers: { 'x-request-id': library.key } })).toEqual(replayOf(first));

  const byEvent = library.endpoint(created, { key: (event) => JSON.parse(event.body).id });
  await byEvent.send({ key: 'one', body: { id: `注文, ${library.key}` } });
  await byEvent.send({ key: 'two', body: { id: `注文, ${library.key}` } });
  expect(byEvent.runs).toHaveLength(1);
  expect(codeOf(await byEvent.send({ body: {} }))).toBe('400 idempotency_key_missing');
  for (const id of [{}, 2 ** 53])
    expect(codeOf(await byEvent.send({ body: { id } }))).toBe('400 idempotency_key_invalid');
});

test('tenant replaces the authorizer, and must name someone', async () => {
  const api = library.endpoint(created, { tenant: async (event) => event.headers.shop });
  await api.send({ user: 'ann', headers: { shop: 'a' } });
  await api.send({ user: 'bob', headers: { shop: 'a' } });
  await api.send({ user: 'ann', headers: { shop: 'b' } });
  expect(api.runs.map(({ tenant }) => tenant)).toEqual(['a', 'b']);
  for (const headers of [{}, { shop: '' }])
    expect(codeOf(await api.send({ headers }))).toBe('500 idempotency_tenant_unknown');
});

test('a tenant may be an integer, unless it has been rounded', async () => {
  const api = library.endpoint(created, { tenant: (event) => Number(event.headers.shop) });
  for (const shop of ['0', '7', '7']) await api.send({ headers: { shop } });
  expect(api.runs.map(({ tenant }) => tenant)).toEqual(['0', '7']);
  expect(codeOf(await api.send({ headers: { shop: '9007199254740993' } }))).toBe('500 idempotency_tenant_unknown');
  expect(await library.wrap((_input, { tenant }) => tenant, { tenant: () => 7 })({})).toBe('7');
});

test('ignoreFields leaves out those fields and no others', async () => {
  const api = library.endpoint(created, { ignoreFields: ['body.sentAt', 'body.items.*.traceId', 'query.nonce'] });
  const first = await api.send({
    path: '/?nonce=1',
    body: { sentAt: 1, items: [{ sku: 'a', traceId: 1, sentAt: 1 }] },
  });
  expect(await api.send({ body: { items: [{ sku: 'a', traceId: 2, sentAt: 1 }] } })).toEqual(replayOf(first));
  expect((await api.send({ body: { items: [{ sku: 'a', sentAt: 2 }] } })).statusCode).toBe(422);
});

test('storeWhen picks the responses', async () => {
  const api = library.endpoint((_event, _context, run) => ({ statusCode: [202, 500][run - 1] }), {
    storeWhen: (status) => status !== 202,
  });
  expect([await api.send(), await api.send(), await api.send()]).toEqual([
    { statusCode: 202 },
    { statusCode: 500 },
    replayOf({ statusCode: 500 }),
  ]);
});

test.each([
  ['rejects', { storeWhen: () => false }],
  ['rejects, with writesOnly', { storeWhen: () => false, writesOnly: true }],
  ['throws for', { storeWhen: (_status, { body }) => JSON.parse(body).ok }],
])('a success that storeWhen %s writes once', async (_how, options) => {
  vi.spyOn(console, 'error').mockImplementation(() => {});
  const api = library.endpoint((_event, { idempotency }, run) => {
    idempotency.write({ Put: { TableName: 'things', Item: { pk: library.key + run } } });
    return { statusCode: 200, body: 'a secret' };
  }, options);
  expect((await api.send()).body).toBe('a secret');
  for (const _ of [2, 3]) expect(codeOf(await api.send())).toBe('500 idempotency_result_not_stored');
  const debits = (await library.database.items('things')).filter(({ pk }) => pk.startsWith(library.key));
  expect(debits).toEqual([{ pk: `${library.key}1` }]);
  expect(JSON.stringify(await library.keys())).not.toContain('a secret');
});

describe('waitMs', () => {
  test('a duplicate gets the response that it waited for', async () => {
    const hold = gate();
    const api = library.endpoint(() => hold.pass().then(created), { waitMs: 20_000 });
    const first = api.send();
    await hold.reached;
    const duplicate = api.send({}, lambdaContext(60_000));
    await expect.poll(() => library.faults.calls.length).toBeGreaterThan(2);
    hold.open();
    expect(await duplicate).toEqual(replayOf(await first));
  });

  test.each([
    [100, 60_000],
    [60_000, 1500],
  ])('waiting %i ms of %i ends in 409', async (waitMs, timeoutMs) => {
    const hold = gate();
    const api = library.endpoint(() => hold.pass(), { waitMs });
    const first = api.send();
    await hold.reached;
    expect((await api.send({}, lambdaContext(timeoutMs))).statusCode).toBe(409);
    hold.open();
    await first;
  });
});

describe('atMostOnce', () => {
  test('an acquire whose reply was lost does not count as a run', async () => {
    const api = library.endpoint(created, { atMostOnce: true });
    library.faults.inject('loseReply', { times: 4 });
    expect([(await api.send()).statusCode, (await api.send()).statusCode]).toEqual([503, 201]);
  });

  test.each([
    ['an error', () => Promise.reject(new Error('boom'))],
    ['a 503', () => ({ statusCode: 503 })],
    ['a 429', () => ({ statusCode: 429 })],
    ['a timeout', () => gate().pass()],
  ])('after %s nothing runs again', async (_name, handle) => {
    const api = library.endpoint(handle, { atMostOnce: true });
    await api.send({}, lambdaContext(1000)).catch(() => {});
    await library.database.endLeases();
    const response = await api.send();
    expect([codeOf(response), JSON.parse(response.body).retryable]).toEqual(['500 idempotency_outcome_unknown', false]);
    expect(api.runs).toHaveLength(1);
  });

  test.each([
    ['markNoEffect and a 429', (operation) => ({ statusCode: 429, body: operation.markNoEffect() })],
    ['markNoEffect and an error', (operation) => Promise.reject(operation.markNoEffect())],
  ])('after %s the retry runs', async (_name, fail) => {
    const api = library.endpoint((_event, { idempotency }, run) => (run === 1 ? fail(idempotency) : created()), {
      atMostOnce: true,
    });
    await api.send().catch(() => {});
    expect((await api.send()).statusCode).toBe(201);
  });
});

test('cacheSize replays recent responses with no call, and only while they live', async () => {
  const api = library.endpoint(created, { cacheSize: 1, ttlSeconds: 600 });
  const first = await api.send();
  (await api.send()).headers.Location = 'edited by the caller';
  expect(await api.send()).toEqual(replayOf(first));
  expect((await api.send({ body: {} })).statusCode).toBe(422);
  expect(library.faults.calls).toHaveLength(2);
  await api.send({ key: `${library.key}-other` });
  expect(await api.send()).toEqual(replayOf(first));
  expect(library.faults.calls).toHaveLength(5);
  setClock(Date.now() + 600_000);
  expect((await api.send()).body).not.toBe(first.body);
});

test('an onOutcome that throws changes no response', async () => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  const api = library.endpoint(created, { onOutcome: () => Promise.reject(new Error('metrics are down')) });
  expect((await api.send()).statusCode).toBe(201);
  expect(logged).toHaveBeenCalledOnce();
});

test("the store's errors are logged, with an onOutcome too", async () => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {});
  library.faults.inject('down');
  await library.endpoint().send();
  expect(logged.mock.calls[0][0]).toContain('socket hang up');
});

describe('writesOnly', () => {
  const wallet = () => ({ TableName: 'things', Key: { pk: library.key } });
  const fund = (balance) =>
    library.database.documents.send(new PutCommand({ TableName: 'things', Item: { pk: library.key, balance } }));
  const balance = async () => (await library.database.documents.send(new GetCommand(wallet()))).Item.balance;
  function withdraw(_event, { idempotency }) {
    const debit = {
      UpdateExpression: 'SET balance = balance - :ten',
      ConditionExpression: 'balance >= :ten',
      ExpressionAttributeValues: { ':ten': 10 },
    };
    idempotency.write(
      { Update: { ...wallet(), ...debit } },
      { ifConditionFails: (item) => ({ statusCode: 402, body: `${item.balance}` }) },
    );
    return created();
  }

  test('takes one call, and the replay one, even once the funds are gone', async () => {
    await fund(10);
    const api = library.endpoint(withdraw, { writesOnly: true });
    const first = await api.send();
    expect(await api.send()).toEqual(replayOf(first));
    expect(library.faults.calls.map(({ operation }) => operation)).toEqual([
      'TransactWriteItems',
      'TransactWriteItems',
    ]);
    expect((await api.send({ body: {} })).statusCode).toBe(422);
    expect(await balance()).toBe(0);
  });

  test('insufficient funds is a stored response', async () => {
    await fund(3);
    const api = library.endpoint(withdraw, { writesOnly: true });
    expect(await api.send()).toEqual({ statusCode: 402, body: '3' });
    await fund(100);
    expect(await api.send()).toEqual(replayOf({ statusCode: 402, body: '3' }));
    expect(await balance()).toBe(100);
  });

  test('twenty at once write once and all get the response', async () => {
    await fund(100);
    const api = library.endpoint(withdraw, { writesOnly: true });
    const responses = await Promise.all(Array.from({ length: 20 }, () => api.send()));
    expect([new Set(responses.map(({ body }) => body)).size, await balance()]).toEqual([1, 90]);
  });

  test('an error keeps the key for its request, and never hides a stored response', async () => {
    await fund(100);
    const api = library.endpoint(
      (event, context, run) => (run === 3 || run === 2 ? withdraw(event, context) : Promise.reject(new Error('boom'))),
      { writesOnly: true },
    );
    await expect(api.send()).rejects.toThrow('boom');
    expect((await api.send({ body: {} })).statusCode).toBe(422);
    const response = await api.send();
    expect(await api.send()).toEqual(replayOf(response));
    expect(await balance()).toBe(90);
  });

  test('writes once under every fault', async () => {
    await fund(1000);
    const api = library.endpoint(withdraw, { writesOnly: true });
    let expected = 1000;
    await library.database.underEveryFault({
      send: (key) => api.send({ key }),
      async check({ retried, repeated }) {
        expected -= 10;
        expect([await balance(), retried.statusCode, repeated.body]).toEqual([expected, 201, retried.body]);
      },
    });
    expect(expected).toBe(950);
  });
});
