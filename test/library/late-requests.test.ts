import { readFileSync } from 'node:fs';
import { PutCommand } from '@aws-sdk/lib-dynamodb';
import { beforeEach, describe, expect, test } from 'vitest';
import { functionKeys } from '../../lib/idempotency/index.js';
import { newIdempotencyKey } from '../../lib/shared/timed-key.js';
import { codeOf, created, gate, replayOf, setClock, useLibrary } from '../support/library.js';
import * as from from './fixtures/messages.js';

const library = useLibrary();
const HOUR_MS = 3600_000;
const DAY_MS = 24 * HOUR_MS;

describe('another request under a used key', () => {
  const other = async (api) => JSON.parse((await api.send({ body: { amount: 2 } })).body);

  test.each([
    [[503], 'unknown'],
    [[503, 429], 'unknown'],
    [[429], 'unknown'],
    [[503, 201], undefined],
  ])('after %j, the outcome is %s', async (statuses, outcome) => {
    const api = library.endpoint((_event, _context, run) => ({ statusCode: statuses[run - 1] }));
    for (const _ of statuses) await api.send();
    const problem = await other(api);
    expect([problem.status, problem.outcome]).toEqual([422, outcome]);
    expect(/new key/.test(problem.detail)).toBe(outcome === undefined);
    expect(api.runs.map(({ mayHaveRun }) => mayHaveRun)).toEqual(statuses.map((_, index) => index > 0));
  });

  test('while the first runs, or after one of its steps, the outcome is unknown', async () => {
    const hold = gate();
    const api = library.endpoint(async (_event, { idempotency }) => {
      await idempotency.step('charge', () => hold.pass());
      return { statusCode: 429 };
    });
    const first = api.send();
    await hold.reached;
    expect((await other(api)).outcome).toBe('unknown');
    hold.open();
    await first;
    expect((await other(api)).outcome).toBe('unknown');
  });
});

describe.each([false, true])('a key that carries its time (writesOnly: %s)', (writesOnly) => {
  const NOW_MS = Date.now();
  function keyMadeAt(timeMs) {
    setClock(timeMs);
    library.key = newIdempotencyKey();
    setClock(NOW_MS);
  }

  test.each([-HOUR_MS, 0, 13 * HOUR_MS])('never runs twice, with its clock off by %i ms', async (skewMs) => {
    keyMadeAt(NOW_MS + skewMs);
    const api = library.endpoint(created, { writesOnly });
    const first = await api.send();
    const forgottenAtMs = NOW_MS + Math.max(0, skewMs) + DAY_MS + 10 * 60_000;
    setClock(forgottenAtMs - 1);
    expect(await api.send()).toEqual(replayOf(first));
    setClock(forgottenAtMs);
    library.faults.calls.length = 0;
    const late = await api.send();
    expect([codeOf(late), JSON.parse(late.body).outcome]).toEqual(['412 idempotency_key_expired', 'unknown']);
    expect([api.runs.length, library.faults.calls.map(({ operation }) => operation)]).toEqual([1, ['GetItem']]);
  });

  test('still resumes an unfinished operation after the TTL', async () => {
    keyMadeAt(NOW_MS);
    const api = library.endpoint((_event, _context, run) => (run === 1 ? { statusCode: 503 } : created()), {
      writesOnly,
    });
    await api.send();
    setClock(NOW_MS + 20 * DAY_MS);
    expect((await api.send()).statusCode).toBe(201);
  });

  test('is rejected if its time is far ahead, and by a wrapped function too if it is too old', async () => {
    keyMadeAt(NOW_MS + 3 * DAY_MS);
    const response = await library.endpoint(created, { writesOnly }).send();
    expect([codeOf(response), response.body]).toEqual(['400 idempotency_key_invalid', expect.stringMatching('clock')]);
    keyMadeAt(NOW_MS - DAY_MS - 1);
    await expect(library.wrap(() => 1, { writesOnly })({})).rejects.toMatchObject({ status: 412, outcome: 'unknown' });
  });
});

describe('keys that version 0.1.0 stored', () => {
  const items = JSON.parse(readFileSync(new URL('fixtures/format-1-keys.json', import.meta.url), 'utf8'));
  const order = { amount: 1 };
  const under = (key, options) => library.wrap(() => 'ran', { key: () => key, ...options });

  beforeEach(async () => {
    for (const item of items) {
      const answer = item.answer?.base64 ? Buffer.from(item.answer.base64, 'base64') : item.answer;
      // DynamoDB Local deletes expired items by the real clock.
      const put = { TableName: library.database.tableName, Item: { ...item, answer, expiresAt: 2 ** 32 } };
      await library.database.documents.send(new PutCommand(put));
    }
    setClock(items[0].startedAtMs + HOUR_MS);
  });

  test.each([
    ['plain', order, 'plain'],
    ['sqs', from.sqs(order, 2, 'OrderPlaced'), 'sqs'],
    ['eventBridge', from.eventBridge(order, 2), 'eventBridge'],
    ['kinesis', from.kinesis(order, 1), 'kinesis'],
    ['large', order, 'x'.repeat(5000)],
  ])('%s replays, with no extra read', async (key, input, result) => {
    expect(await under(key)(input)).toBe(result);
    expect(library.faults.calls.filter(({ operation }) => operation !== 'PutItem')).toEqual([]);
    await expect(under(key)({ amount: 2 })).rejects.toMatchObject({ code: 'idempotency_key_reused' });
  });

  test.each([
    ['interrupted', false, true],
    ['running', false, true],
    ['refused', true, false],
  ])('%s goes on as the same operation', async (key, atMostOnce, mayHaveRun) => {
    const { operationId } = await functionKeys({ name: 'work' }).inspect({ key });
    const work = under(key, { atMostOnce });
    for (const copy of [2, 3]) expect(await work(from.eventBridge(order, copy))).toBe('ran');
    expect(work.runs).toMatchObject([{ operationId, attempt: 2, mayHaveRun }]);
  });

  test('one whose outcome is unknown does not run, and can be repaired', async () => {
    const work = under('unknown', { atMostOnce: true });
    await expect(work(from.eventBridge(order, 2))).rejects.toMatchObject({ code: 'idempotency_outcome_unknown' });
    await functionKeys({ name: 'work' }).release({ key: 'unknown' });
    expect(await work(from.eventBridge(order, 3))).toBe('ran');
  });

  test('HTTP keys replay and resume', async () => {
    const api = library.endpoint();
    expect(await api.send({ key: 'http' })).toEqual(replayOf({ statusCode: 201, body: 'first' }));
    expect((await api.send({ key: 'http-interrupted' })).statusCode).toBe(201);
    expect(api.runs).toMatchObject([{ attempt: 2, mayHaveRun: true }]);
  });
});
