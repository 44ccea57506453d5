import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { dynamoDBStore, functionKeys, IdempotencyError, idempotent, sqsBatch } from '../../lib/idempotency/index.js';
import { httpEvent, lambdaContext } from '../../lib/testing/index.js';
import { gate, setClock, useLibrary } from '../support/library.js';

const library = useLibrary();
const { wrap } = library;

test('runs once, and returns the same JSON value the first time and after', async () => {
  const work = wrap(() => ({ at: new Date(0), skipped: undefined }));
  const expected = { at: '1970-01-01T00:00:00.000Z' };
  expect([await work({ a: 1, b: 2 }), await work({ b: 2, a: 1 })]).toStrictEqual([expected, expected]);
  expect(work.runs).toHaveLength(1);
});

test('a result that changes while it is being stored is the same for the first caller as for the next', async () => {
  const stock = { left: 5 };
  const work = wrap(() => stock, { onOutcome: () => stock.left-- });
  expect([await work({}), await work({})]).toEqual([{ left: 5 }, { left: 5 }]);
});

test.each([
  [{ a: 1 }, { a: 2 }],
  [new Date(0), new Date(1)],
  [new Map([['a', 1]]), new Map([['a', 2]])],
  [Buffer.from([1]), Buffer.from([2])],
  [1n, 2n],
  [new URLSearchParams('amount=1'), new URLSearchParams('amount=999')],
  [new Uint16Array([1]).buffer, new Uint16Array([2]).buffer],
])('another input under the key is an error that says not to retry (%o)', async (first, second) => {
  const work = wrap(() => undefined);
  await work(first);
  await expect(work(second)).rejects.toMatchObject({
    name: 'IdempotencyError',
    code: 'idempotency_key_reused',
    retryable: false,
  });
});

test('a duplicate of a running call is an error that says to retry', async () => {
  const hold = gate();
  const work = wrap(() => hold.pass());
  const first = work({});
  await hold.reached;
  await expect(work({})).rejects.toMatchObject({ code: 'idempotency_key_in_use', retryable: true });
  hold.open();
  await first;
});

test("the function's own error passes through, and the retry is the same operation", async () => {
  const work = wrap((_input, { operationId }, run) => (run === 1 ? Promise.reject(new Error('boom')) : operationId));
  await expect(work({})).rejects.toThrow('boom');
  expect(await work({})).toBe(work.runs[0].operationId);
});

test('names and tenants keep keys apart', async () => {
  const works = [wrap(() => 1), wrap(() => 2, { name: 'other' }), wrap(() => 3, { tenant: () => 'acme' })];
  expect(await Promise.all(works.map((work) => work({})))).toEqual([1, 2, 3]);
  await expect(wrap(() => 4, { tenant: () => undefined })({})).rejects.toMatchObject({
    code: 'idempotency_tenant_unknown',
  });
});

test('a missing key, name or function is named', async () => {
  await expect(wrap(() => 1, { key: () => undefined })({})).rejects.toMatchObject({ code: 'idempotency_key_missing' });
  expect(await wrap(() => 1, { key: () => undefined, required: false })({})).toBe(1);
  expect(() => idempotent(() => 1, { key: () => 'k' })).toThrow('"name"');
  expect(() => idempotent({ name: 'n' })).toThrow('function');
});

test('a composite key is all of its parts', async () => {
  const work = wrap(({ a, b }) => `${a} ${b}`, { key: ({ a, b }) => [library.key, a, b] });
  expect([await work({ a: 'x,y', b: 'z' }), await work({ a: 'x', b: 'y,z' })]).toEqual(['x,y z', 'x y,z']);
  await expect(work({ a: 'x' })).rejects.toMatchObject({ code: 'idempotency_key_missing' });
  await expect(work({ a: 'x', b: {} })).rejects.toMatchObject({ code: 'idempotency_key_invalid' });
});

test('a detailed call says whether it was a replay', async () => {
  const work = wrap(() => 'done');
  const first = await work.detailed({});
  expect(first).toEqual({ result: 'done', replayed: false, operationId: work.runs[0].operationId });
  expect(await work.detailed({})).toEqual({ ...first, replayed: true });
});

class Money {
  #amount;
  currency = 'usd';
  constructor(amount) {
    this.#amount = amount;
  }
  get amount() {
    return this.#amount;
  }
}

class Card {
  #number;
  brand = 'visa';
  constructor(number) {
    this.#number = number;
  }
  number() {
    return this.#number;
  }
}

test.each([
  new FormData(),
  new Headers({ amount: '1' }),
  new Blob(['1']),
  Promise.resolve(1),
  new Error('1'),
  /1/,
  () => 1,
  new Money(1),
  new Card(1),
  Readable.from(['1']),
])('an input that cannot be compared is rejected before anything runs (%#)', async (value) => {
  const work = wrap(() => 1);
  await expect(work({ value })).rejects.toThrow('cannot be compared');
  expect([work.runs, library.faults.calls]).toEqual([[], []]);
  expect(await wrap(() => 1, { ignoreFields: ['value'] })({ value })).toBe(1);
});

test.each([1, { amount: 1 }])('a second argument of %j is rejected, since it would not be compared', async (amount) => {
  const work = wrap(() => 'paid');
  await expect(work('ann', amount)).rejects.toThrow('first argument');
  expect(work.runs).toEqual([]);
});

test('a payload of undefined is rejected and leaves the key free, while null compares nothing', async () => {
  const work = wrap(() => 'paid', { payload: (input) => input.order });
  await expect(work({ oder: { amount: 1 } })).rejects.toThrow('"payload" returned undefined');
  expect(work.runs).toEqual([]);
  expect([await work({ order: null, copy: 1 }), await work({ order: null, copy: 2 })]).toEqual(['paid', 'paid']);
  expect(work.runs).toHaveLength(1);
});

test('an HTTP event is rejected, with the remedy', async () => {
  const work = wrap(() => ({ statusCode: 201 }), { payload: (event) => event.body });
  await expect(work(httpEvent({ body: {} }))).rejects.toThrow('withIdempotency()');
  expect(work.runs).toEqual([]);
});

test.each([{ id: 7n }, { byId: new Map([[1, 2]]) }])('work whose result is %o runs and writes once', async (result) => {
  const work = wrap((_input, operation, run) => {
    operation.write({ Put: { TableName: 'things', Item: { pk: library.key + run } } });
    return result;
  });
  const notStored = { code: 'idempotency_result_not_stored', retryable: false };
  await expect(work({})).rejects.toMatchObject({ ...notStored, cause: expect.any(TypeError) });
  for (const _ of [2, 3]) await expect(work({})).rejects.toMatchObject(notStored);
  expect(work.runs).toHaveLength(1);
  expect(await library.database.items('things')).toContainEqual({ pk: `${library.key}1` });
});

test("the store's failure is the error's cause", async () => {
  const work = wrap(() => library.faults.inject('down') && 1);
  const error = await work({}).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(IdempotencyError);
  expect(error).toMatchObject({ code: 'store_unavailable', status: 503, operationId: work.runs[0].operationId });
  expect(error.cause.code).toBe('ECONNRESET');
});

test('each write is made as it was given, whatever becomes of its object afterwards', async () => {
  await wrap((_input, { write }) => {
    const Item = { pk: `${library.key}-a`, list: [1], tags: new Set(['a']), bytes: Buffer.from([1]) };
    const action = { Put: { TableName: 'things', Item } };
    write(action);
    Item.pk = `${library.key}-b`;
    Item.list.push(2);
    Item.tags.add('b');
    Item.bytes[0] = 2;
    write(action);
  })({});
  expect(await library.database.items('things')).toEqual(
    expect.arrayContaining([
      { pk: `${library.key}-a`, list: [1], tags: new Set(['a']), bytes: new Uint8Array([1]) },
      { pk: `${library.key}-b`, list: [1, 2], tags: new Set(['a', 'b']), bytes: new Uint8Array([2]) },
    ]),
  );
});

test("under atMostOnce, work that throws an error with a 404's marks does not run again", async () => {
  const work = wrap(() => Promise.reject(Object.assign(new Error('Gone'), { status: 404, expose: true })), {
    atMostOnce: true,
  });
  await expect(work({})).rejects.toThrow('Gone');
  await expect(work({})).rejects.toMatchObject({ code: 'idempotency_outcome_unknown' });
});

test("the store's failure is logged, also when onOutcome is given", async () => {
  const log = vi.spyOn(console, 'error').mockImplementation(() => {});
  const onOutcome = vi.fn();
  const store = { put: () => Promise.reject(new Error('No route to the store')) };
  await expect(wrap(() => 1, { store, onOutcome })({})).rejects.toMatchObject({ code: 'store_unavailable' });
  expect(log.mock.calls).toEqual([[expect.stringContaining('No route to the store')]]);
  expect(onOutcome.mock.calls).toMatchObject([[{ outcome: 'failed', code: 'store_unavailable' }, undefined]]);
});

test('a write after the operation has ended is an error, and is not lost in silence', async () => {
  const work = wrap(() => 1);
  await work({});
  expect(() => work.runs[0].write({})).toThrow('already ended');
});

describe('time', () => {
  test.each([2800, 2990, 3100])('work that ends at %i ms of 3 s is stored', async (endsAtMs) => {
    const startMs = Date.now();
    setClock(startMs);
    const work = wrap(() => setClock(startMs + endsAtMs) && 'done');
    // On a busy machine the call may stop waiting for its commit, but the commit must have been sent.
    await work({}, lambdaContext(3000)).catch(() => {});
    await expect.poll(() => work({}).catch(() => {})).toBe('done');
    expect(work.runs).toHaveLength(1);
  });

  test('with no Lambda context, work that outlasts its lease keeps its key', async () => {
    const hold = gate();
    const work = wrap(() => hold.pass(), { leaseSeconds: 2 });
    const first = work({});
    await hold.reached;
    await sleep(2500);
    await expect(work({})).rejects.toMatchObject({ code: 'idempotency_key_in_use' });
    expect(work.runs[0].signal.aborted).toBe(false);
    hold.open('done');
    expect([await first, await work({}), work.runs.length]).toEqual(['done', 'done', 1]);
  });

  const untilAborted = async (_input, { signal }) => {
    await once(signal, 'abort');
    throw signal.reason;
  };

  test('the signal aborts when the lease cannot be renewed', async () => {
    library.faults.inject('down', { skip: 1 });
    await expect(wrap(untilAborted, { leaseSeconds: 1 })({})).rejects.toMatchObject({ code: 'idempotency_key_in_use' });
  });

  test('the signal aborts when the key has been taken', async () => {
    const work = wrap(untilAborted, { leaseSeconds: 3 });
    const first = work({}).catch((error) => error.code);
    await expect.poll(() => work.runs.length).toBe(1);
    await functionKeys({ name: 'work' }).resolve({ key: library.key }, 'by hand', { force: true });
    expect([await first, await work({})]).toEqual(['idempotency_key_in_use', 'by hand']);
  });

  test('the signal aborts in time to release the key', async () => {
    await expect(wrap(untilAborted)({}, lambdaContext(1500))).rejects.toMatchObject({ code: 'timed_out' });
    expect(await wrap(() => 'again', { waitMs: 500 })({})).toBe('again');
  });

  test('with no Lambda context, a store that never responds is given up on', async () => {
    vi.useFakeTimers();
    onTestFinished(() => vi.useRealTimers());
    const call = wrap(() => 1, { store: { put: () => new Promise(() => {}) } })({}).catch((error) => error.code);
    await vi.advanceTimersByTimeAsync(15_000);
    expect(await call).toBe('store_unavailable');
  });

  test('a durable execution keeps its key while it waits, and only its own later invocation resumes it', async () => {
    const durable = (arn) => ({
      lambdaContext: { getRemainingTimeInMillis: () => 10_000 },
      executionContext: { durableExecutionArn: arn },
    });
    const work = wrap((_input, _operation, run) => (run === 1 ? gate().pass() : 'done'), { atMostOnce: true });
    const suspended = durable('arn:one');
    work({}, suspended);
    await expect.poll(() => work.runs.length).toBe(1);
    setClock(Date.now() + 86400_000);
    for (const context of [durable('arn:two'), suspended]) {
      await expect(work({}, context)).rejects.toMatchObject({ code: 'idempotency_key_in_use' });
    }
    expect(await work({}, durable('arn:one'))).toBe('done');
  });

  describe("when the replies to a durable execution's acquire are lost", () => {
    const durable = (arn) => ({ lambdaContext: {}, executionContext: { durableExecutionArn: arn } });
    /** Loses the reply to the `nth` write that lands. */
    function losingReply(nth) {
      const store = dynamoDBStore();
      let written = 0;
      async function put(...call) {
        const result = await store.put(...call);
        if (result.kind === 'written' && ++written === nth) throw new Error('lost');
        return result;
      }
      return { ...store, put };
    }

    test('its key is not held for 30 days', async () => {
      const work = wrap(() => 'done', { store: losingReply(1) });
      await expect(work({}, durable('arn:one'))).rejects.toMatchObject({ code: 'store_unavailable' });
      expect(await work({}, durable('arn:two'))).toBe('done');
    });

    test('what its earlier invocation did still counts under atMostOnce', async () => {
      const work = wrap((_input, _operation, run) => run > 1 || gate().pass(), {
        store: losingReply(2),
        atMostOnce: true,
      });
      work({}, durable('arn:one'));
      await expect.poll(() => work.runs.length).toBe(1);
      await expect(work({}, durable('arn:one'))).rejects.toMatchObject({ code: 'store_unavailable' });
      await expect(work({}, durable('arn:two'))).rejects.toMatchObject({ code: 'idempotency_outcome_unknown' });
    });
  });
});

test('the fault kit catches work that is not safe', async () => {
  const sent = [];
  const unsafe = wrap((key) => sent.push(key), { key: (key) => key });
  const run = library.database.underEveryFault({
    send: (key) => unsafe(key),
    check: ({ key }) => expect(sent.filter((each) => each === key)).toHaveLength(1),
  });
  await expect(run).rejects.toThrow('After a crash before DynamoDB call 2');
});

describe('sqsBatch', () => {
  const record = (id, delivery, group) => ({
    messageId: id,
    receiptHandle: `${id}-${delivery}`,
    body: `not JSON: ${id}`,
    eventSource: 'aws:sqs',
    eventSourceARN: group ? 'arn:queue.fifo' : 'arn:queue',
    attributes: { ApproximateReceiveCount: `${delivery}`, MessageGroupId: group },
  });
  function consumer(failsOnce) {
    const done = [];
    const work = wrap(
      ({ messageId }, { attempt }) => {
        if (messageId === failsOnce && attempt === 1) throw new Error('boom');
        done.push(messageId);
      },
      { key: ({ messageId }) => library.key + messageId },
    );
    const handler = sqsBatch(work, { onError() {} });
    const deliver = async (Records) =>
      (await handler({ Records }, lambdaContext())).batchItemFailures.map(({ itemIdentifier }) => itemIdentifier);
    return { done, deliver };
  }

  test('reports only the failures, and a whole batch delivered again repeats nothing', async () => {
    const { done, deliver } = consumer('b');
    expect(await deliver([...'abc'].map((id) => record(id, 1)))).toEqual(['b']);
    expect(await deliver([...'abc'].map((id) => record(id, 2)))).toEqual([]);
    expect(done.sort()).toEqual([...'abc']);
  });

  test('a duplicate in the same batch gets its result, and is not delivered again', async () => {
    const onError = vi.fn();
    const hold = gate();
    const work = wrap(() => hold.pass(), {
      payload: () => 1,
      onOutcome: ({ code }) => code === 'idempotency_key_in_use' && hold.open(),
    });
    const Records = [{ messageId: 'one' }, { messageId: 'two' }];
    expect(await sqsBatch(work, { onError })({ Records }, lambdaContext(30_000))).toEqual({ batchItemFailures: [] });
    expect([work.runs.length, onError.mock.calls]).toEqual([1, []]);
  });

  test('a record that another invocation is running is reported, once', async () => {
    const onError = vi.fn();
    const inUse = () => Promise.reject(new IdempotencyError('idempotency_key_in_use'));
    const report = await sqsBatch(inUse, { onError })({ Records: [{ messageId: 'one' }] }, lambdaContext(30_000));
    expect([report.batchItemFailures, onError.mock.calls.length]).toEqual([[{ itemIdentifier: 'one' }], 1]);
  });

  test('a slow record is reported alone, and nothing starts after the report', async () => {
    const hold = gate();
    const [started, failed] = [[], []];
    const work = async ({ messageId }) => started.push(messageId) && messageId === 'b' && hold.pass();
    const handler = sqsBatch(work, { onError: ({ code }, { messageId }) => failed.push(`${messageId} ${code}`) });
    const Records = [record('a', 1, 'x'), record('b', 1, 'y'), record('c', 1, 'x'), record('d', 1, 'y')];
    expect(await handler({ Records }, lambdaContext(1000))).toEqual({
      batchItemFailures: [{ itemIdentifier: 'b' }, { itemIdentifier: 'd' }],
    });
    hold.open();
    await sleep(10);
    expect([started, failed]).toEqual([[...'abc'], ['b timed_out', 'd timed_out']]);
  });

  test.each([
    [3, 3],
    [undefined, 100],
  ])('with concurrency %s, %i records run at once', async (concurrency, expected) => {
    let [running, most] = [0, 0];
    async function work() {
      most = Math.max(most, ++running);
      await sleep(1);
      running--;
    }
    const Records = Array.from({ length: 120 }, (_, id) => record(`${id}`, 1));
    expect(await sqsBatch(work, { concurrency })({ Records }, lambdaContext())).toEqual({ batchItemFailures: [] });
    expect(most).toBe(expected);
    expect(() => sqsBatch(work, { concurrency: 0 })).toThrow('"concurrency"');
  });

  test('in a FIFO queue a failure holds back the rest of its group only', async () => {
    const { done, deliver } = consumer('b');
    expect(await deliver([record('a', 1, 'x'), record('b', 1, 'x'), record('c', 1, 'y'), record('d', 1, 'x')])).toEqual(
      ['b', 'd'],
    );
    expect(done.sort()).toEqual(['a', 'c']);
  });
});

test('the types infer results, and reject what JSON would lose', () => {
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target es2024 --types node';
  const file = 'test/library/fixtures/function-types.ts';
  const { status, stdout } = spawnSync('npx', ['--no', '--', 'tsc', ...flags.split(' '), file], { encoding: 'utf8' });
  expect([stdout, status]).toEqual(['', 0]);
});
