import { describe, expect, test, vi } from 'vitest';
import { encryptedStore } from '../../lib/idempotency/index.js';
import { boom, gate } from '../support/library.js';
import { codeOf, LEASE_MS, useMemoryWork } from '../support/memory-work.js';
import { ENCRYPTION_KEY } from '../support/store-samples.js';

// These tests order the store's calls by hand, which a real server does not allow.
const RENEWAL_MS = LEASE_MS / 3;
let [memory, log] = [];
const wrap = useMemoryWork((...fresh) => {
  [memory, log] = fresh;
});

/** A `put` that waits at `hold` before the first record that `matches`. */
function holding(hold, matches) {
  let isFirst = true;
  return async (record, ...rest) => {
    if (isFirst && matches(record)) {
      isFirst = false;
      await hold.pass();
    }
    return memory.put(record, ...rest);
  };
}

test('no renewal overtakes a slow commit', async () => {
  const hold = gate();
  const work = wrap(() => 'done', { put: holding(hold, ({ state }) => state === 'completed') });
  const first = codeOf(work({}));
  await hold.reached;
  await vi.advanceTimersByTimeAsync(RENEWAL_MS);
  hold.open();
  expect([await first, await work({}), work.runs.length]).toEqual(['done', 'done', 1]);
});

test('a delayed renewal undoes no later step', async () => {
  const hold = gate();
  const work = wrap(
    async ({ step }, run) => {
      await hold.reached;
      const result = await step('charge', () => run);
      hold.open();
      return run === 1 ? gate().pass() : result;
    },
    { put: holding(hold, ({ revision }) => revision === 2) },
  );
  work({});
  await vi.advanceTimersByTimeAsync(RENEWAL_MS + 1);
  vi.setSystemTime(Date.now() + LEASE_MS);
  expect(await work({})).toBe(1);
});

describe('a store that may lose writes', () => {
  const lossy = { mayLoseWrites: true, transact: undefined, transaction: undefined };
  const idsOf = async ({ operationId, step }) => [
    operationId,
    await step('a', (key) => key),
    await step('b', (key) => key),
  ];

  test('after it has lost a key, the same request sends the same ids, and any other request others', async () => {
    const first = await wrap(idsOf, lossy)({ amount: 1 });
    const others = [];
    for (const options of [
      {},
      { name: 'other' },
      { tenant: () => 'other' },
      { key: () => 'other' },
      { payload: () => 2 },
    ]) {
      memory.records.clear();
      others.push(await wrap(idsOf, lossy, options)({ amount: 1 }));
    }
    expect(others[0]).toEqual(first);
    expect(new Set(others.flat()).size).toBe(15);
  });

  test('any other store keeps step keys too, and gives a new operationId', async () => {
    const [operationId, ...keys] = await wrap(idsOf)({});
    memory.records.clear();
    expect(await wrap(idsOf)({})).toEqual([expect.not.stringContaining(operationId), ...keys]);
  });

  test('requests without a key share no id', async () => {
    const work = wrap(idsOf, lossy, { key: () => undefined, required: false });
    expect(new Set([...(await work({})), ...(await work({}))]).size).toBe(6);
  });

  test.each([
    ['the work', ({ operationId }) => operationId, { atMostOnce: true }, [true, undefined]],
    ['a step', ({ step }) => step('email', () => 1, { atMostOnce: true }), {}, [undefined, true, undefined]],
  ])(
    'the mark of %s that is atMostOnce is durable, also through encryption',
    async (_name, work, options, expected) => {
      const put = vi.fn(memory.put);
      const store = encryptedStore({ ...memory, ...lossy, put }, { keys: [ENCRYPTION_KEY] });
      await wrap(work, {}, { store, ...options })({});
      expect(put.mock.calls.map(([{ durable }]) => durable)).toEqual(expected);
    },
  );

  test('a step whose mark could not be made durable has not run, and runs on the retry', async () => {
    const send = vi.fn();
    const put = (record, ...rest) =>
      memory.put(record, ...rest).then((result) => (record.durable && record.attempt === 1 ? boom() : result));
    const work = wrap(({ step }) => step('email', send, { atMostOnce: true }), { ...lossy, put });
    expect([await codeOf(work({})), send.mock.calls.length]).toEqual(['store_unavailable', 0]);
    await work({});
    expect(send).toHaveBeenCalledOnce();
  });

  test('a commit that finds its record gone says so, and stores the result', async () => {
    const work = wrap((_operation, run) => memory.records.clear() ?? run, lossy);
    expect([await work({}), await work({})]).toEqual([1, 1]);
    expect(log.mock.calls).toEqual([[expect.stringContaining('lost')]]);
  });

  test("the same holds when a failover brings back an earlier attempt's record", async () => {
    let earlier;
    const work = wrap((_operation, run) => (run === 1 ? boom() : memory.records.set(...earlier) && run), lossy);
    await codeOf(work({}));
    [earlier] = memory.records;
    expect([await work({}), await work({})]).toEqual([2, 2]);
  });

  test.each([
    ['a step', ({ step }) => step('a', () => memory.records.clear()), lossy],
    ['a commit with writes', ({ write }) => write('counter', memory.records.clear()), { transaction: undefined }],
    [
      'a commit after a transaction',
      ({ transaction }) => transaction('a', () => 1).then(() => memory.records.clear()),
      {},
    ],
  ])('%s that finds its record gone is not told that the key is in use', async (_name, work, changes) => {
    expect(await codeOf(wrap(work, changes)({}))).toBe('store_unavailable');
    expect([log.mock.calls, memory.records.size]).toEqual([[[expect.stringContaining('lost')]], 0]);
  });
});

describe('a transaction', () => {
  const debit = ({ transaction }, during = () => {}) =>
    transaction('debit', async (client) => {
      client.push('debits');
      await during();
      return 'debited';
    });
  const debitOnce = (operation) => debit(operation);
  const debits = () => memory.samples.count('debits');
  const failingOnce = async (operation, run) => [await debit(operation), run === 1 && (await boom())][0];

  test.each(['plain', 'encrypted'])('commits once, and a later attempt gets its result (%s)', async (kind) => {
    const store = kind === 'plain' ? memory : encryptedStore(memory, { keys: [ENCRYPTION_KEY] });
    const work = wrap(failingOnce, {}, { store });
    const put = vi.spyOn(memory, 'put');
    expect([await codeOf(work({})), await work({}), await debits()]).toEqual(['boom', 'debited', 1]);
    expect(JSON.stringify(put.mock.calls.map(([record]) => record)).includes('debited')).toBe(kind === 'plain');
  });

  test.each([
    ['throws', boom, 'boom'],
    ['returns what JSON cannot hold', () => 1n, expect.stringContaining('BigInt')],
  ])('is rolled back if its work %s, and the retry runs it', async (_name, end, error) => {
    const work = wrap(({ transaction }, run) =>
      transaction('debit', (client) => client.push('debits') && (run > 1 || end())),
    );
    expect([await codeOf(work({})), await debits(), await work({}), await debits()]).toEqual([error, 0, true, 1]);
  });

  test('commits nothing once its key is taken over', async () => {
    const hold = gate();
    const work = wrap((operation, run) => debit(operation, () => run === 1 && hold.pass()));
    const late = codeOf(work({}));
    await hold.reached;
    vi.setSystemTime(Date.now() + LEASE_MS);
    await work({});
    hold.open();
    expect([await late, await debits()]).toEqual(['idempotency_key_in_use', 1]);
  });

  test('keeps its lease for as long as it runs', async () => {
    const hold = gate();
    const work = wrap((operation) => debit(operation, hold.pass));
    const first = work({});
    await vi.advanceTimersByTimeAsync(3 * LEASE_MS);
    expect(await codeOf(work({}))).toBe('idempotency_key_in_use');
    hold.open();
    expect([await first, await debits()]).toEqual(['debited', 1]);
  });

  test.each([
    ['lands', 1],
    ['does not land', 0],
  ])('is neither erased nor saved by a step or a renewal while its commit %s', async (_name, landed) => {
    const hold = gate();
    const transaction = async (work) => {
      await (landed ? memory.transaction(work) : work([]));
      return hold.pass().then(boom);
    };
    const both = (operation) => Promise.all([debit(operation), operation.step('email', () => hold.reached)]);
    const first = codeOf(wrap((operation) => both(operation).then(boom), { transaction })({}));
    await vi.advanceTimersByTimeAsync(RENEWAL_MS);
    hold.open();
    expect([await first, await debits()]).toEqual([landed ? 'boom' : 'store_unavailable', landed]);
    expect([await wrap(debitOnce)({}), await debits()]).toEqual(['debited', 1]);
  });

  test('whose commit arrives after the attempt gave it up commits nothing', async () => {
    let arrive;
    const transaction = async (work) => {
      const { record, expected } = await work([]);
      arrive = () => memory.put(record, expected, ['debits']);
      return boom();
    };
    await wrap((operation) => debit(operation).catch(async () => (await arrive()).kind), { transaction })({});
    expect([await wrap(debitOnce)({}), await debits()]).toEqual(['taken', 0]);
  });

  test('whose fate cannot be learned ends all writes of its attempt, even if the handler goes on', async () => {
    const put = vi.fn(memory.put);
    const transaction = (work) => memory.transaction(work).then(() => boom(put.mockImplementationOnce(boom)));
    const work = wrap(
      (operation) =>
        debit(operation)
          .catch(() => debit(operation))
          .catch(() => 'declined'),
      { transaction, put },
    );
    expect(await codeOf(work({}))).toBe('store_unavailable');
    vi.setSystemTime(Date.now() + LEASE_MS);
    expect([await wrap(debitOnce)({}), await debits()]).toEqual(['debited', 1]);
  });

  test('that the store runs again saves its last result, and no renewal disturbs that run', async () => {
    const hold = gate();
    let count = 0;
    const transaction = (work) => work([]).then(() => memory.transaction(work));
    const put = vi.fn(memory.put);
    const counting = async () => (++count === 2 ? hold.pass() : 'rolled back');
    const first = wrap((operation) => operation.transaction('count', counting), { transaction, put })({});
    await vi.advanceTimersByTimeAsync(RENEWAL_MS);
    expect(put).toHaveBeenCalledOnce();
    hold.open('committed');
    expect(await first).toBe('committed');
  });

  test('runs every time for a request without a key', async () => {
    const work = wrap(debitOnce, {}, { key: () => undefined, required: false });
    expect([await work({}), await work({}), await debits(), memory.records.size]).toEqual(['debited', 'debited', 2, 0]);
  });
});
