import { describe, expect, test, vi } from 'vitest';
import { functionKeys } from '../../lib/idempotency/index.js';
import { lambdaContext } from '../../lib/testing/index.js';
import { boom, gate } from '../support/library.js';
import { codeOf, LEASE_MS, useMemoryWork } from '../support/memory-work.js';

// The rare ways in which an attempt ends. These tests order the store's calls by hand, and move the clock.
const DAY_MS = 86400_000;
const ADDRESS = { key: 'key' };
const sleep = (delayMs) => new Promise((resolve) => setTimeout(resolve, delayMs));
const forever = () => gate().pass();
let [memory, keys] = [];
const wrap = useMemoryWork((store) => {
  memory = store;
  keys = functionKeys({ name: 'work', store });
});

/** Starts a call, and lets it run until it waits for the clock or for a gate. */
async function start(work, context) {
  const ending = codeOf(work({}, context));
  await vi.advanceTimersByTimeAsync(0);
  return { ending };
}

describe('a lease', () => {
  test('on Lambda outlasts the invocation by a moment, and is not renewed by a process that Lambda thaws', async () => {
    const work = wrap((_operation, run) => (run === 1 ? forever() : 'taken over'));
    await start(work, lambdaContext(100_000));
    await vi.advanceTimersByTimeAsync(101_000);
    expect(await codeOf(work({}))).toBe('idempotency_key_in_use');
    await vi.advanceTimersByTimeAsync(1000);
    expect(await work({})).toBe('taken over');
  });

  test('that is renewed aborts nothing, and one that runs out unrenewed lets no further step start', async () => {
    const [hold, charge, put] = [gate(), vi.fn(), vi.fn(memory.put)];
    const work = wrap(({ step }) => hold.pass().then(() => step('charge', charge)), { put }, { leaseSeconds: 60 });
    const { ending } = await start(work);
    const { signal } = work.runs[0];
    await vi.advanceTimersByTimeAsync(120_000);
    put.mockImplementation(boom);
    await vi.advanceTimersByTimeAsync(59_000);
    expect(signal.aborted).toBe(false);
    await vi.advanceTimersByTimeAsync(1000);
    expect(signal.aborted).toBe(true);
    hold.open();
    expect([await ending, charge.mock.calls]).toEqual(['idempotency_key_in_use', []]);
  });

  test('leaves no timer behind', async () => {
    await wrap(({ signal }) => signal.aborted)({}, lambdaContext(100_000));
    await wrap(() => 1, {}, { name: 'other' })({});
    expect(vi.getTimerCount()).toBe(0);
  });

  test("takes no key back from a later operation, though that one's attempt has a lower number", async () => {
    const hold = gate();
    const work = wrap((_operation, run) => [boom, hold.pass, forever][run - 1]());
    await codeOf(work({}));
    const { ending } = await start(work);
    memory.records.clear();
    vi.setSystemTime(Date.now() + 1);
    await start(work);
    hold.open('late');
    expect([await ending, (await keys.inspect(ADDRESS)).state]).toEqual(['idempotency_key_in_use', 'running']);
  });
});

describe('an attempt that fails', () => {
  test('after a step has had an effect, whatever it says of itself', async () => {
    const work = wrap(({ step, markNoEffect }) => step('charge', () => 1).then(() => boom(markNoEffect())));
    await codeOf(work({}));
    expect(await keys.inspect(ADDRESS)).toMatchObject({ state: 'refused', mayHaveRun: true });
  });

  test('with no effect says nothing of the attempts before it', async () => {
    const work = wrap(({ markNoEffect }, run) => boom(run !== 2 && markNoEffect()));
    for (const _ of [1, 2, 3, 4]) await codeOf(work({}));
    expect(work.runs.map(({ mayHaveRun }) => mayHaveRun)).toEqual([false, false, true, true]);
  });

  test('cannot say that it had no effect while a step runs', async () => {
    const work = wrap(({ step, markNoEffect }) => Promise.all([step('charge', boom), markNoEffect()]));
    await codeOf(work({}));
    expect(await keys.inspect(ADDRESS)).toMatchObject({ state: 'interrupted', mayHaveRun: true });
  });

  test('is reported, and so is the attempt that takes over from it', async () => {
    const onOutcome = vi.fn();
    const work = wrap((_operation, run) => run > 1 || boom(), {}, { onOutcome });
    for (const input of [{}, {}, {}, { other: 1 }]) await codeOf(work(input));
    expect(onOutcome.mock.calls.map(([{ outcome, tookOver }]) => [outcome, tookOver])).toEqual([
      ['released', false],
      ['new', true],
      ['replayed', false],
      ['rejected', false],
    ]);
  });
});

describe('a commit', () => {
  test('whose condition keeps failing ends in a conflict that can be retried, after backing off', async () => {
    const tryAgain = vi.fn(({ write }) => write('failing', { ifConditionFails: () => tryAgain({ write }) }));
    const ending = wrap(tryAgain)({}).catch((error) => error);
    await vi.advanceTimersByTimeAsync(0);
    expect(tryAgain.mock.calls.length).toBeLessThan(100);
    await vi.advanceTimersByTimeAsync(60_000);
    expect([await ending, tryAgain.mock.calls.length]).toMatchObject([
      { code: 'write_conflict', retryable: true },
      101,
    ]);
  });

  test('that lands without a reply gives its result as new', async () => {
    const put = (record, ...rest) => memory.put(record, ...rest).then((result) => (record.response ? boom() : result));
    expect(await wrap(() => 'done', { put }).detailed({})).toMatchObject({ result: 'done', replayed: false });
  });

  test('that is refused leaves nothing in the cache', async () => {
    const hold = gate();
    const work = wrap((_operation, run) => (run === 1 ? hold.pass() : 'second'), {}, { cacheSize: 1 });
    const { ending } = await start(work);
    vi.setSystemTime(Date.now() + LEASE_MS);
    await work({});
    hold.open('first');
    expect([await ending, await work({})]).toEqual(['idempotency_key_in_use', 'second']);
  });

  test.each([
    [100, 0],
    [5000, 1],
  ])('of %i characters is replayed with %i calls under cacheSize', async (length, calls) => {
    const put = vi.fn(memory.put);
    const work = wrap(() => 'x'.repeat(length), { put }, { cacheSize: 1 });
    await work({});
    put.mockClear();
    await work({});
    expect(put).toHaveBeenCalledTimes(calls);
  });
});

describe('a transaction', () => {
  const debit = ({ transaction }, name = 'debit') => transaction(name, (client) => client.push('debits'));
  const debits = () => memory.samples.count('debits');

  test('that did not commit is not taken for done when the write that finds this out is sent twice', async () => {
    const transaction = (work) => work([]).then(boom);
    const put = (...parameters) => memory.put(...parameters).then(() => memory.put(...parameters));
    expect(await codeOf(wrap((operation) => debit(operation), { transaction, put })({}))).toBe('store_unavailable');
    expect([await wrap((operation) => debit(operation))({}), await debits()]).toEqual([1, 1]);
  });

  test('whose key is taken over is saved by no later write, and aborts its attempt', async () => {
    const hold = gate();
    const work = wrap((operation, run) => (run === 1 ? hold.pass().then(() => debit(operation)) : forever()));
    const { ending } = await start(work);
    vi.setSystemTime(Date.now() + LEASE_MS);
    await start(work);
    hold.open();
    await ending;
    expect([work.runs[0].checkpoints, work.runs[0].signal.aborted, await debits()]).toEqual([{}, true, 0]);
  });

  test('waits for the commit of another, so that neither fails nor erases the other', async () => {
    const transaction = (work) => memory.transaction((client) => work(client).finally(() => sleep(100)));
    const both = (operation) => Promise.all([debit(operation, 'a'), debit(operation, 'b')]);
    await start(wrap((operation) => both(operation).then(forever), { transaction }));
    await vi.advanceTimersByTimeAsync(200);
    vi.setSystemTime(Date.now() + LEASE_MS);
    expect([await wrap(both)({}), await debits()]).toEqual([[1, 1], 2]);
  });

  test('that the store has given up holds no later write back when its work ends', async () => {
    let work;
    const transaction = (given) => {
      work = given;
      return boom();
    };
    const late = (operation) => debit(operation).catch(() => codeOf(work([])));
    const { ending } = await start(wrap(late, { transaction }));
    expect([(await keys.inspect(ADDRESS)).state, await debits()]).toEqual(['completed', 0]);
    expect(await ending).toContain('given the transaction up');
  });

  test.each([1, 2, 3])('that the store runs %i times leaves the lease renewing afterwards', async (times) => {
    async function transaction(work) {
      for (let run = 1; run < times; run++) await work([]);
      return memory.transaction(work);
    }
    await start(wrap((operation) => debit(operation).then(forever), { transaction }));
    await vi.advanceTimersByTimeAsync(2 * LEASE_MS);
    expect((await keys.inspect(ADDRESS)).isRunning).toBe(true);
  });
});

describe('a repair', () => {
  const once = { atMostOnce: true };

  test('that releases a key forgets the steps in doubt, and keeps those that took effect', async () => {
    const work = wrap(async ({ step, checkpoint }) => {
      await checkpoint('note', 1);
      await step('charge', () => 1);
      await step('label', () => 1n).catch(() => {});
      await step('email', boom, once);
    });
    await codeOf(work({}));
    await keys.release(ADDRESS);
    expect((await keys.inspect(ADDRESS)).steps).toEqual({ charge: 'finished', label: 'notStored' });
  });

  test("of a dead attempt's step leaves the rest of its work in doubt", async () => {
    await start(wrap(({ step }) => step('email', forever, once)));
    await keys.resolve(ADDRESS, 'sent', { step: 'email', force: true });
    expect(await keys.inspect(ADDRESS)).toMatchObject({ state: 'interrupted', isRunning: false, mayHaveRun: true });
  });

  test('fails if an attempt has taken the key since it was read', async () => {
    const work = wrap((_operation, run) => (run === 1 ? boom() : 'charged'));
    await codeOf(work({}));
    const get = (id) => memory.get(id).finally(() => work({}));
    const repair = functionKeys({ name: 'work', store: { ...memory, get } }).resolve(ADDRESS, 'refunded');
    await expect(repair).rejects.toThrow('changed in the meantime');
    expect(await work({})).toBe('charged');
  });

  test('that resolves a key removes the results of its steps, however long', async () => {
    const work = wrap(async ({ step }) => {
      for (const name of ['a', 'b', 'c']) await step(name, () => 'private'.repeat(400));
      return boom();
    });
    await codeOf(work({}));
    await keys.resolve(ADDRESS, 'done');
    expect(JSON.stringify([...memory.records.values()])).not.toContain('private');
  });
});

test('an unfinished operation is kept for 30 days, however short the TTL', async () => {
  const work = wrap(boom, {}, { ttlSeconds: 60 });
  for (const days of [0, 29, 31]) {
    vi.setSystemTime(Date.now() + days * DAY_MS);
    await codeOf(work({}));
  }
  expect(work.runs.map(({ attempt }) => attempt)).toEqual([1, 2, 1]);
});

test('a record that has expired counts as none, though the store still holds it', async () => {
  await wrap(() => 'done', {}, { ttlSeconds: 60 })({});
  vi.setSystemTime(Date.now() + 60_000);
  expect([await keys.inspect(ADDRESS), memory.records.size]).toEqual([undefined, 1]);
});

test('a step that ends while its start is being moved to a page keeps its result', async () => {
  const sent = gate();
  const put = async (record, ...rest) => {
    if (record.subject === 'steps') {
      sent.open();
      await sleep(100);
    }
    return memory.put(record, ...rest);
  };
  const work = wrap(
    async ({ step }) => {
      step('email', sent.pass, { atMostOnce: true });
      await sent.reached;
      for (const name of ['a', 'b']) await step(name, () => 'x'.repeat(3000));
      return boom();
    },
    { put },
  );
  const first = codeOf(work({}));
  await vi.advanceTimersByTimeAsync(1000);
  expect([await first, (await keys.inspect(ADDRESS)).steps.email]).toEqual(['boom', 'finished']);
});
