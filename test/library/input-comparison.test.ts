import { describe, expect, test } from 'vitest';
import { idempotent } from '../../lib/idempotency/index.js';
import { memoryStore } from '../support/memory-store.js';

const wrap = (options, work = () => 'ran') =>
  idempotent(work, { name: 'work', key: () => 'key', store: memoryStore(), ...options });

class Order {
  constructor(amount) {
    this.amount = amount;
  }
}

describe('under one key', () => {
  async function repeatOf(first, second) {
    const work = wrap();
    await work({ value: first });
    return work.detailed({ value: second }).catch(({ code }) => code);
  }

  test.each([
    [
      [1, 23],
      [12, 3],
    ],
    [{ a: 'x","b":"y' }, { a: 'x', b: 'y' }],
    [['","'], ['', '']],
    [1, '1'],
    [null, Number.NaN],
    [new Set([1]), new Set([2])],
    [new Order(1), new Order(2)],
    [{ toJSON: 1 }, { toJSON: 2 }],
  ])('%o and %o are different inputs', async (first, second) => {
    expect(await repeatOf(first, second)).toBe('idempotency_key_reused');
  });

  test('an instance with public fields only is compared by them', async () => {
    expect(await repeatOf(new Order(1), { amount: 1 })).toMatchObject({ replayed: true });
  });
});

describe('an input is refused', () => {
  // As a compiler leaves a class whose private fields it has moved to a WeakMap.
  class Price extends Order {
    get currency() {
      return 'usd';
    }
  }
  class Handle {}

  test.each([
    ['Price', new Price(1)],
    ['Handle', new Handle()],
    ['Error', Object.assign(new Error('1'), { code: 1 })],
    ['symbol', Symbol('1')],
  ])('if it holds a %s, whose members may not tell all', async (kind, value) => {
    await expect(wrap()({ value })).rejects.toThrow(`holds a value (${kind})`);
  });

  test('if it is circular through a Set or a toJSON', async () => {
    const [set, json] = [new Set(), { toJSON: () => json }];
    for (const value of [set.add(set), json]) await expect(wrap()({ value })).rejects.toThrow('circular');
  });
});

test.each([
  [null, 'idempotency_key_missing'],
  [['order', null], 'idempotency_key_missing'],
  [[], 'idempotency_key_invalid'],
  ['', 'idempotency_key_invalid'],
  [['order', ' '], 'idempotency_key_invalid'],
])('the key %j, which unrelated work could share, runs nothing', async (key, code) => {
  await expect(wrap({ key: () => key })({})).rejects.toMatchObject({ code });
});

test("a write keeps its bytes, dates and maps as they were given, and a driver's own classes", async () => {
  const writeOf = () => [Buffer.from([1]), new Uint8Array([1]), new Date(1), new Map([[1, 1]]), new Order(1), null];
  const store = memoryStore();
  const committed = [];
  const put = (record, expected, writes) => {
    committed.push(...writes);
    return store.put(record, expected, []);
  };
  await wrap({ store: { ...store, put } }, (_input, { write }) => {
    const values = writeOf();
    write(values);
    const [buffer, bytes, date, map] = values;
    buffer.fill(2);
    bytes.fill(2);
    date.setTime(2);
    map.clear();
  })({});
  expect(committed).toStrictEqual([writeOf()]);
});
