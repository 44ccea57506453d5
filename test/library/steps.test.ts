import { describe, expect, test } from 'vitest';
import { functionKeys, httpKeys } from '../../lib/idempotency/index.js';
import { boom, codeOf, created, gate, replayOf, setClock, useLibrary } from '../support/library.js';

const library = useLibrary();
const { wrap } = library;
const UNKNOWN = { code: 'idempotency_outcome_unknown', retryable: false, outcome: 'unknown' };

/** Reserve, charge, book and e-mail. `calls` has each step's name and key, every time that it ran. */
function trip(fails = () => false, options = {}) {
  const calls = [];
  const work = wrap(async (_input, operation, run) => {
    const results = [];
    for (const name of ['reserve', 'charge', 'book', 'email']) {
      const call = async (key) => {
        calls.push({ name, key, operationId: operation.operationId });
        return fails(name, run, operation) ? boom() : { name, at: new Date(0) };
      };
      results.push(await operation.step(name, call, { atMostOnce: name === 'email' }));
    }
    return results.map(({ name, at }) => `${name} ${typeof at}`).join();
  }, options);
  return Object.assign(work, { calls, names: () => calls.map(({ name }) => name) });
}
const BOOKED = 'reserve string,charge string,book string,email string';

test('four steps take six calls, and each has a key of its own', async () => {
  const work = trip();
  expect(await work({})).toBe(BOOKED);
  expect(library.faults.calls).toHaveLength(6);
  expect(new Set(work.calls.map(({ key }) => key)).size).toBe(4);
  expect(work.calls[0].key).toMatch(/^[\da-f]{8}-[\da-f]{4}-8[\da-f]{3}-a[\da-f]{3}-[\da-f]{12}$/);
});

test('a retry after 25 hours goes on at the step that failed, with the same key', async () => {
  const work = trip((name, run) => name === 'book' && run === 1);
  await expect(work({})).rejects.toThrow('boom');
  setClock(Date.now() + 25 * 3600_000);
  expect(await work({})).toBe(BOOKED);
  expect(work.names()).toEqual(['reserve', 'charge', 'book', 'book', 'email']);
  expect(work.calls[3].key).toBe(work.calls[2].key);
});

test('under every fault, a step runs again only if its result was not saved, and an e-mail never does', async () => {
  const work = trip(undefined, { key: (key) => key });
  let unknownCount = 0;
  await library.database.underEveryFault({
    send: (key) => work(key).catch((error) => error.code),
    check({ retried, repeated }) {
      const calls = work.calls.splice(0);
      expect(repeated).toBe(retried);
      expect([BOOKED, UNKNOWN.code]).toContain(retried);
      if (retried !== BOOKED) unknownCount++;
      expect(calls.filter(({ name }) => name === 'email').length).toBeLessThanOrEqual(1);
      expect(calls.length).toBeLessThanOrEqual(5);
      expect(new Set(calls.map(({ key }) => key)).size).toBe(new Set(calls.map(({ name }) => name)).size);
    },
  });
  // A crash just after the e-mail's start is saved, and one just before its result is.
  expect(unknownCount).toBe(2);
});

test('an atMostOnce step that failed with no effect runs again', async () => {
  const work = trip((name, run, operation) => name === 'email' && run === 1 && !operation.markNoEffect());
  await expect(work({})).rejects.toThrow('boom');
  expect(await work({})).toBe(BOOKED);
});

test.each(['sms', 'email'])(
  'of two atMostOnce steps at once, only %s runs again if it alone had no effect',
  async (own) => {
    const ran = [];
    const work = wrap(async (_input, { step, markNoEffect }, run) => {
      const [both, marked] = [gate(), gate()];
      const send = async (name) => {
        if (ran.push(name) === 2) both.open();
        if (run > 1) return 'sent';
        await both.pass();
        if (name === own) marked.open(markNoEffect());
        return marked.pass().then(boom);
      };
      const ends = await Promise.allSettled(
        ['sms', 'email'].map((name) => step(name, () => send(name), { atMostOnce: true })),
      );
      return run === 1 ? boom() : ends.map(({ value, reason }) => value ?? reason.code).sort();
    });
    await expect(work({})).rejects.toThrow('boom');
    expect([await work({}), ran]).toEqual([
      [UNKNOWN.code, 'sent'],
      ['sms', 'email', own],
    ]);
  },
);

test('a step that had no effect says nothing of what the work did before it', async () => {
  const work = wrap((_input, { step, markNoEffect }) => step('email', () => boom(markNoEffect())), {
    atMostOnce: true,
  });
  await expect(work({})).rejects.toThrow('boom');
  await expect(work({})).rejects.toMatchObject(UNKNOWN);
});

test("an atMostOnce step's result is saved while the work goes on", async () => {
  const work = wrap(async (_input, operation, run) => {
    const result = await operation.step('email', () => run, { atMostOnce: true });
    return run === 1 ? gate().pass() : result;
  });
  work({});
  const stateOf = async () => (await functionKeys({ name: 'work' }).inspect({ key: library.key }))?.steps.email;
  await expect.poll(stateOf).toBe('finished');
  await library.database.endLeases();
  expect(await work({})).toBe(1);
});

test('steps that run at once all keep their results, though one of them fails', async () => {
  const ran = [];
  const work = wrap((_input, operation, run) => {
    const step = (name, delayMs) =>
      operation.step(name, async () => {
        ran.push(name);
        if (name === 'b' && run === 1) await boom();
        return new Promise((resolve) => setTimeout(resolve, delayMs, name));
      });
    return Promise.all([step('a', 0), step('b', 0), step('c', 0), step('d', 100)]);
  });
  await expect(work({})).rejects.toThrow('boom');
  expect([await work({}), ran]).toEqual([[...'abcd'], [...'abcdb']]);
});

test('an attempt that has lost its lease stops at its next step', async () => {
  const hold = gate();
  const ran = [];
  const work = wrap(async (_input, operation, run) => {
    await operation.step('one', () => run === 1 && hold.pass());
    return operation.step('two', () => ran.push(run));
  });
  const late = work({}).catch((error) => error.code);
  await hold.reached;
  await library.database.endLeases();
  await work({});
  hold.open();
  expect([await late, ran, work.runs[0].signal.aborted]).toEqual(['idempotency_key_in_use', [2], true]);
});

test('a takeover loses no checkpoint that lands while it is on its way', async () => {
  const hold = gate();
  const work = wrap(async (_input, operation, run) => {
    if (run > 1) return operation.checkpoints;
    await hold.pass();
    await operation.checkpoint('late', true);
    return gate().pass();
  });
  work({});
  await hold.reached;
  await library.database.endLeases();
  const takeover = library.faults.inject('hold', { on: ({ body }) => body.includes('"attempt":{"N":"2"}') });
  const second = work({}).catch((error) => error.code);
  await takeover.hit;
  hold.open();
  const keys = functionKeys({ name: 'work' });
  await expect.poll(async () => (await keys.inspect({ key: library.key })).checkpoints).toEqual({ late: true });
  takeover.release();
  expect(await second).toBe('idempotency_key_in_use');
  await library.database.endLeases();
  expect(await work({})).toEqual({ late: true });
});

test.each([
  ['two steps are named', async ({ step }) => [await step('a', () => 1), await step('a', () => 2)], {}],
  ['call it after the step', ({ step, write }) => step('a', () => write({})), {}],
  ['no option "once"', ({ step }) => step('a', () => 1, { once: true }), {}],
  ['needs the PostgreSQL store', ({ transaction }) => transaction('a', () => 1), {}],
  ['"writesOnly"', ({ step }) => step('a', () => 1), { writesOnly: true }],
])('a mistake that would lose or repeat work is an error: %s', async (message, use, options) => {
  await expect(wrap((_input, operation) => use(operation), options)({})).rejects.toThrow(message);
});

describe('repair', () => {
  const keys = () => functionKeys({ name: 'work' });
  const address = () => ({ key: library.key });

  async function stuck() {
    const work = wrap((_input, _operation, run) => (run === 1 ? boom() : 'ran again'), { atMostOnce: true });
    await expect(work({})).rejects.toThrow('boom');
    await expect(work({})).rejects.toMatchObject({ ...UNKNOWN, operationId: work.runs[0].operationId });
    return work;
  }

  test('a resolved key replays its result, which then never changes', async () => {
    const work = await stuck();
    expect(await keys().inspect(address())).toMatchObject({ state: 'interrupted', mayHaveRun: true, subject: 'work' });
    library.faults.inject('loseReply', { on: 'PutItem' });
    await keys().resolve(address(), { sent: true });
    expect([await work({}), work.runs.length]).toEqual([{ sent: true }, 1]);
    await expect(keys().resolve(address(), 'other')).rejects.toThrow('completed');
    await expect(keys().release(address())).rejects.toThrow('completed');
  });

  test('a released key runs again as the same operation', async () => {
    const work = await stuck();
    await keys().release(address());
    expect([await work({}), work.runs[1].operationId]).toEqual(['ran again', work.runs[0].operationId]);
  });

  test.each([
    ['resolved', (step) => keys().resolve(address(), { name: 'email', at: '' }, { step }), 1],
    ['released', (step) => keys().release(address(), { step }), 2],
  ])('a step is %s alone', async (_name, repair, emailCount) => {
    const work = trip((name, run) => name === 'email' && run === 1);
    await expect(work({})).rejects.toThrow('boom');
    await expect(work({})).rejects.toMatchObject({ ...UNKNOWN, message: expect.stringContaining('"email"') });
    expect((await keys().inspect(address())).steps).toMatchObject({ book: 'finished', email: 'started' });
    await expect(repair('e-mail')).rejects.toThrow('has not started');
    await expect(repair('charge')).rejects.toThrow('has finished');
    await repair('email');
    expect([await work({}), work.calls.length]).toEqual([BOOKED, 3 + emailCount]);
  });

  test('a step whose result could not be stored waits for one, and does not run again', async () => {
    let count = 0;
    const work = wrap((_input, { step }) => step('charge', () => BigInt(++count)));
    for (const _ of [1, 2]) await expect(work({})).rejects.toMatchObject({ code: 'idempotency_result_not_stored' });
    await keys().resolve(address(), '1', { step: 'charge' });
    expect([await work({}), count]).toEqual(['1', 1]);
  });

  test('a running or unused key is left alone', async () => {
    expect(await keys().inspect(address())).toBeUndefined();
    await expect(keys().release(address())).rejects.toThrow('unused or has expired');
    await expect(wrap(() => keys().release(address()))({})).rejects.toThrow('An attempt holds the key');
  });

  test('a tenant may be an integer, as in the option', async () => {
    await library.endpoint(created, { tenant: () => 7 }).send();
    expect(await httpKeys().inspect({ ...address(), tenant: 7 })).toMatchObject({ result: { statusCode: 201 } });
  });

  test('an HTTP key is resolved with a response', async () => {
    const api = library.endpoint(() => ({ statusCode: 503 }), { atMostOnce: true, name: 'shop' });
    await api.send();
    expect(codeOf(await api.send())).toBe('500 idempotency_outcome_unknown');
    const [shop, response] = [httpKeys({ name: 'shop' }), created()];
    const key = { ...address(), tenant: api.runs[0].tenant };
    await expect(shop.resolve(address(), response)).rejects.toThrow('tenant');
    await expect(shop.resolve(key, { body: {} })).rejects.toThrow('statusCode');
    await shop.resolve(key, response);
    expect([await api.send(), (await shop.inspect(key)).result]).toEqual([replayOf(response), response]);
  });
});
