import { randomBytes } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import { dynamoDBStore, encryptedStore, functionKeys } from '../../lib/idempotency/index.js';
import { boom, gate, setClock, useLibrary } from '../support/library.js';
import { memoryStore } from '../support/memory-store.js';
import { importRelease, RELEASES } from '../support/releases.js';
import { ENCRYPTION_KEY } from '../support/store-samples.js';

const library = useLibrary();
const { wrap } = library;
const namesOf = (length) => Array.from({ length }, (_, index) => `item-${index}`);
const kilobyte = () => randomBytes(750).toString('base64');

async function inTurn(names, run) {
  const results = [];
  for (const name of names) results.push(await run(name));
  return results;
}
const atOnce = (names, run) => Promise.all(names.map(run));

test.each([
  ['steps in turn', 'step', inTurn],
  ['steps at once', 'step', atOnce],
  ['transactions in turn', 'transaction', inTurn],
  ['transactions at once', 'transaction', atOnce],
])('ten times the %s write about ten times as much', async (_name, kind, each) => {
  async function writtenBy(count) {
    const store = memoryStore();
    const put = vi.spyOn(store, 'put');
    await wrap(
      async (_input, operation) => void (await each(namesOf(count), (name) => operation[kind](name, kilobyte))),
      { store },
    )({});
    return JSON.stringify(put.mock.calls).length;
  }
  expect((await writtenBy(300)) / (await writtenBy(30))).toBeLessThan(11);
});

describe.each(['DynamoDB', 'DynamoDB, encrypted'])('on %s', (label) => {
  const store = () =>
    label === 'DynamoDB' ? dynamoDBStore() : encryptedStore(dynamoDBStore(), { keys: [ENCRYPTION_KEY] });

  test('long results outlive many attempts, and are gone once the key is completed', async () => {
    const made = [];
    const work = wrap(
      async (_input, { step }, run) => {
        const results = await inTurn(namesOf(4 * run), (name) => step(name, () => made[made.push(kilobyte()) - 1]));
        return run < 4 ? boom() : results;
      },
      { store: store() },
    );
    for (const _ of [1, 2, 3]) {
      await expect(work({})).rejects.toThrow('boom');
      setClock(Date.now() + 29 * 86400_000);
    }
    expect([await work({}), made.length]).toEqual([made, 16]);
    const items = (await library.keys()).filter(({ operationId }) => operationId === work.runs[0].operationId);
    expect([items.length > 4, items.filter(({ checkpoints }) => checkpoints)]).toEqual([true, []]);
  });
});

test('under every fault, a long result that was handed on is never made again', async () => {
  const seen = [];
  const work = wrap(
    async (_input, { step }) => void (await inTurn(namesOf(3), async (name) => seen.push(await step(name, kilobyte)))),
    { key: (key) => key },
  );
  await library.database.underEveryFault({ send: work, check: () => expect(new Set(seen.splice(0)).size).toBe(3) });
});

test('steps that a rival has dropped on completing the operation are not taken for lost', async () => {
  const store = memoryStore();
  const hold = gate();
  const { get } = store;
  const work = wrap(
    async (_input, { step, attempt }) => {
      await inTurn(namesOf(5), (name) => step(name, kilobyte));
      return attempt === 1 ? boom() : 'done';
    },
    { store },
  );
  await expect(work({})).rejects.toThrow('boom');
  vi.spyOn(store, 'get').mockImplementationOnce((id) => hold.pass().then(() => get(id)));
  const slow = work({}).catch((error) => error.code);
  await hold.reached;
  for (const record of store.records.values()) record.leaseEndsAtMs = 0;
  expect(await work({})).toBe('done');
  hold.open();
  expect([await slow, await work({})]).toEqual(['store_unavailable', 'done']);
});

test('an old step is inspected and repaired, and a lost one is an error and does not run again', async () => {
  const store = memoryStore();
  const send = vi.fn().mockImplementationOnce(boom);
  const work = wrap(
    async (_input, { step }) => {
      await Promise.allSettled([step('email', send, { atMostOnce: true })]);
      await inTurn(namesOf(5), (name) => step(name, kilobyte));
      return boom();
    },
    { store },
  );
  const [keys, address] = [functionKeys({ name: 'work', store }), { key: library.key }];
  await expect(work({})).rejects.toThrow('boom');
  expect((await keys.inspect(address)).steps).toMatchObject({ email: 'started', 'item-0': 'finished' });
  await keys.release(address, { step: 'email' });
  await expect(work({})).rejects.toThrow('boom');
  store.records.delete([...store.records.keys()][1]);
  await expect(work({})).rejects.toThrow('has lost saved steps');
  expect(send).toHaveBeenCalledTimes(2);
});

describe('beside a released version', () => {
  const released = async (format, work) =>
    (await importRelease(RELEASES[format], 'lib/idempotency/index.ts')).idempotent(work, {
      name: 'work',
      key: () => library.key,
      onOutcome() {},
    });

  test('its unfinished key keeps its steps and their keys, through either version', async () => {
    const calls = [];
    const failingAt =
      (failing) =>
      (_input, { step }) =>
        inTurn(namesOf(6), (name) =>
          step(name, (key) => calls.push(`${name} ${key}`) && (name === failing ? boom() : kilobyte())),
        );
    await expect((await released(2, failingAt('item-3')))({})).rejects.toThrow('boom');
    await expect(wrap(failingAt('item-4'))({})).rejects.toThrow('boom');
    await expect((await released(2, failingAt('item-5')))({})).rejects.toThrow('boom');
    await wrap(failingAt())({});
    expect([calls.length, new Set(calls).size]).toEqual([9, 6]);
  });

  test('an unfinished key of format 1 keeps its operationId', async () => {
    const old = await released(1, (_input, { operationId }) => Promise.reject(new Error(operationId)));
    const { message } = await old({ amount: 1 }).catch((error) => error);
    expect(await wrap((_input, { operationId, attempt }) => [operationId, attempt])({ amount: 1 })).toEqual([
      message,
      2,
    ]);
  });

  test('it does not resume what this version began, since it would send other step keys, but replays it', async () => {
    const run = vi.fn();
    const [old, work] = [await released(2, run), wrap((_input, _operation, count) => (count === 1 ? boom() : 'done'))];
    await expect(work({})).rejects.toThrow('boom');
    await expect(old({})).rejects.toThrow('format 3');
    expect([await work({}), await old({}), run.mock.calls]).toEqual(['done', 'done', []]);
  });
});
