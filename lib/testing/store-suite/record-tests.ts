import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { NewRecord } from '../../idempotency/index.js';
import { completed, deadline, next, ownedBy, RIVALS, rivalOf, running, type StoreProbe, VACANT } from './probe.js';

const AWKWARD_TEXT = '\ufeff "quotes" \'\\ $1 %s {a} \r\n\t\0 注文 مرحبا 🧾 ';
const TEN_YEARS_MS = 3650 * 86400_000;

const rivalsOf = (record: NewRecord) => Array.from({ length: RIVALS }, () => rivalOf(record));

async function expiredRecord(probe: StoreProbe<unknown>): Promise<NewRecord> {
  const record = completed(running({ lifeMs: 1 }));
  assert.equal((await probe.put(record, VACANT)).kind, 'written');
  await sleep(50);
  return record;
}

/** What every store must do. */
export const RECORD_TESTS: Record<string, (probe: StoreProbe<unknown>) => Promise<void>> = {
  async 'an unknown key has no record'({ store }) {
    const { record, nowMs } = await store.get(running().id, deadline());
    assert.equal(record, undefined);
    assert.ok(Number.isFinite(nowMs), 'A read must tell the time.');
  },

  async 'a key that is held is not vacant, in any state, and the put returns its record'(probe) {
    const idle = { leaseMs: 0, mayHaveRun: true, attempt: 2 };
    const holders = [
      running(),
      running(idle),
      running({ ...idle, state: 'interrupted' }),
      running({ ...idle, state: 'refused' }),
    ];
    for (const holder of [...holders, completed(running())]) {
      await probe.expectTaken(rivalOf(holder), VACANT, await probe.write(holder));
    }
  },

  async 'keys that differ only in letter case are different keys'(probe) {
    const { id } = running();
    const lower = await probe.write(running({ id: `${id.slice(1)}a` }));
    await probe.write(running({ id: `${id.slice(1)}A` }));
    await probe.expectStored(lower);
  },

  async 'of many acquires at once, one is written'(probe) {
    await probe.race(rivalsOf(running()), VACANT);
  },

  async 'of many takeovers at once, one is written'(probe) {
    const crashed = await probe.write(running({ leaseMs: 0 }));
    await probe.race(rivalsOf(crashed), ownedBy(crashed));
  },

  async 'puts to many keys at once each keep their own condition'(probe) {
    const crashed = () => probe.write(running({ leaseMs: 0, checkpoints: '{}', mayHaveRun: true }));
    const done = () => probe.write(completed(running(), ''));
    const awkward = { subject: AWKWARD_TEXT, checkpoints: AWKWARD_TEXT };
    // Each sets a key up, and gives the put to make.
    const cases: (() => Promise<() => Promise<unknown>>)[] = [
      async () => () => probe.write(running(awkward)),
      () => crashed().then((held) => () => probe.write(completed(held, AWKWARD_TEXT), ownedBy(held))),
      () => crashed().then((held) => () => probe.write(rivalOf(held), ownedBy(held))),
      () => expiredRecord(probe).then((held) => () => probe.write(rivalOf(held))),
      () => crashed().then((held) => () => probe.expectTaken(rivalOf(held), VACANT, held)),
      () => done().then((held) => () => probe.expectTaken(rivalOf(held), VACANT, held)),
      () => done().then((held) => () => probe.expectTaken(completed(held, 'another'), ownedBy(held), held)),
      () => crashed().then((held) => () => probe.expectTaken(next(held), ownedBy(rivalOf(held)), held)),
      () => crashed().then((held) => () => probe.expectTaken(next(held), ownedBy({ ...held, revision: 0 }), held)),
      async () => () => probe.expectTaken(running(), ownedBy(running()), undefined),
    ];
    const puts = await Promise.all([...cases, ...cases, ...cases].map((setUp) => setUp()));
    await Promise.all(puts.map((put) => put()));
  },

  async 'the owner replaces the whole record, also after its lease has ended'(probe) {
    const acquired = await probe.write(running({ leaseMs: 0, checkpoints: '{"a":1}' }));
    const saved = await probe.write(next(acquired, { checkpoints: '{"b":2}' }), ownedBy(acquired));
    await probe.write(completed(saved), { kind: 'owned', owner: saved.owner, maxRevision: saved.revision + 10 });
  },

  async 'an owner that was taken over cannot write'(probe) {
    const slow = await probe.write(running({ leaseMs: 0 }));
    const successor = await probe.write(rivalOf(slow), ownedBy(slow));
    await probe.expectTaken(completed(slow), ownedBy(slow), successor);
  },

  async 'a write that expects an earlier revision changes nothing'(probe) {
    // As text, 10 would come before 9.
    const seen = await probe.write(running({ revision: 9 }));
    const renewed = await probe.write(next(seen), ownedBy(seen));
    await probe.expectTaken(rivalOf(seen), ownedBy(seen), renewed);
  },

  async 'a response is never replaced, not even an empty one by its owner'(probe) {
    for (const response of ['{"status":201}', '']) {
      const done = await probe.write(completed(running(), response));
      await probe.expectTaken(completed(done, 'another'), ownedBy(done), done);
    }
  },

  async 'an owner cannot bring back a record that is gone'(probe) {
    const record = running();
    await probe.expectTaken(completed(record), ownedBy(record), undefined);
  },

  async 'an expired key is vacant, for one of many, and keeps nothing of its old record'(probe) {
    await probe.race(rivalsOf(await expiredRecord(probe)), VACANT);
  },

  async "each write counts its lease and its life from the store's clock"(probe) {
    const acquired = await probe.write(running());
    let previous = acquired;
    for (const times of [
      { leaseMs: 90_000, lifeMs: TEN_YEARS_MS },
      { leaseMs: 1, lifeMs: 120_000 },
    ]) {
      const before = await probe.store.get(acquired.id, deadline());
      previous = await probe.write(next(previous, times), ownedBy(previous));
      const { record, nowMs } = await probe.store.get(acquired.id, deadline());
      assert.ok(record);
      for (const writtenAtMs of [record.leaseEndsAtMs - times.leaseMs, record.expiresAtMs - times.lifeMs]) {
        assert.ok(
          before.nowMs <= writtenAtMs && writtenAtMs <= nowMs,
          `${writtenAtMs} is not in ${before.nowMs}..${nowMs}.`,
        );
      }
    }
  },

  async 'text comes back exactly as it went in'(probe) {
    const record = await probe.write(running({ subject: AWKWARD_TEXT, checkpoints: AWKWARD_TEXT }));
    await probe.write(completed(record, AWKWARD_TEXT), ownedBy(record));
  },

  async 'checkpoints and a response of megabytes come back whole'(probe) {
    const large = () => `🧾${randomBytes(1_500_000).toString('base64')}`;
    const record = await probe.write(running({ checkpoints: large() }));
    const done = await probe.write(completed(record, large()), ownedBy(record));
    await probe.expectTaken(rivalOf(done), VACANT, done);
  },
};
