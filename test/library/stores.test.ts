import { describe, expect, test } from 'vitest';
import { dynamoDBStore, encryptedStore } from '../../lib/idempotency/index.js';
import { storeSuite } from '../../lib/testing/index.js';
import { useLibrary } from '../support/library.js';
import { memoryStore } from '../support/memory-store.js';
import { dynamoDBSamples, ENCRYPTION_KEY } from '../support/store-samples.js';

describe.each(['DynamoDB', 'DynamoDB, encrypted'])('%s', (label) => {
  const library = useLibrary();
  const store = () =>
    label === 'DynamoDB' ? dynamoDBStore() : encryptedStore(dynamoDBStore(), { keys: [ENCRYPTION_KEY] });
  const writes = dynamoDBSamples(() => library.database.documents);
  for (const { name, run } of storeSuite({ store, writes })) test(name, run);
});

describe('the suite itself', () => {
  const CAUGHT_BY = {
    noClock: ['an unknown key'],
    leaseIsLife: ['a key that is held'],
    ignoresCase: ['keys that differ'],
    readsThenWrites: ['of many acquires', 'of many takeovers', 'of many commits'],
    merges: ['the owner replaces'],
    unfenced: ['an owner that was taken over', 'puts to many keys', 'a transaction whose key'],
    revisionAsText: ['a write that expects an earlier revision'],
    emptyIsAbsent: ['a response is never replaced'],
    upserts: ['an owner cannot bring back'],
    neverExpires: ['an expired key'],
    keepsExpiry: ['each write counts'],
    latin1: ['text comes back'],
    truncates: ['checkpoints and a response'],
    writesWhenTaken: ['writes commit with', 'a lost key'],
    noRollback: ['a failed condition', 'writes without a key'],
    allTransient: ['a write that can never pass', 'a transaction without a key'],
    skipsPut: ['a transaction commits'],
  };
  const testsOf = (store) => storeSuite({ store: () => store, writes: store.samples });
  const testNamed = (tests, start) => tests.find(({ name }) => name.startsWith(start));

  test('a correct store passes it, and each of its tests catches a flaw below', async () => {
    const tests = testsOf(memoryStore());
    for (const { run } of tests) await run();
    const catching = Object.values(CAUGHT_BY).flatMap((starts) => starts.map((start) => testNamed(tests, start)));
    expect(new Set(catching)).toEqual(new Set(tests.slice(0, -1)));
  });

  test.each(Object.entries(CAUGHT_BY))('it catches the flaw %s', async (flaw, starts) => {
    for (const start of starts) {
      await expect(testNamed(testsOf(memoryStore(flaw)), start).run()).rejects.toMatchObject({ code: 'ERR_ASSERTION' });
    }
  });

  test('a store that takes writes cannot pass with them untested', async () => {
    await expect(storeSuite({ store: memoryStore }).at(-1).run()).rejects.toThrow('give the suite "writes"');
    await expect(storeSuite({ store: memoryStore, writes: {} }).at(-1).run()).rejects.toThrow('"incrementWith"');
  });
});
