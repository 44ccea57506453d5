import { expect, onTestFinished, test, vi } from 'vitest';
import { sqsBatch } from '../../lib/idempotency/index.js';
import { gatherPuts } from '../../lib/idempotency/stores/gather.js';
import { Deadline } from '../../lib/shared/deadline.js';
import { lambdaContext } from '../../lib/testing/index.js';
import { gate, useLibrary } from '../support/library.js';

const library = useLibrary();
const BATCH = 'BatchExecuteStatement';
const operations = () => library.faults.calls.splice(0).map(({ operation }) => operation);

/** A queue's consumer. `deliver` gives the ids that failed. */
function consumer(options = {}) {
  const work = library.wrap(({ messageId }) => messageId, { key: ({ messageId }) => messageId, ...options });
  const handler = sqsBatch(work, { onError() {} });
  async function deliver(length, prefix = library.key) {
    const Records = Array.from({ length }, (_, index) => ({ messageId: `${prefix}-${index}` }));
    return (await handler({ Records }, lambdaContext(30_000))).batchItemFailures;
  }
  return { deliver, runs: work.runs };
}

/** A client that lets `answer` deal with each batch. */
const answering = (answer) => ({
  send(command) {
    const send = (statements) => library.database.client.send(new command.constructor({ Statements: statements }));
    return command.input.Statements ? answer(command.input.Statements, send) : library.database.client.send(command);
  },
});

test('25 new records take two calls, as do their replays, and a lone one stays a PutItem', async () => {
  const { deliver, runs } = consumer();
  expect([await deliver(25), operations()]).toEqual([[], [BATCH, BATCH]]);
  expect([await deliver(25), operations(), runs.length]).toEqual([[], [BATCH, BATCH], 25]);
  expect([await deliver(1, `${library.key}-lone`), operations()]).toEqual([[], ['PutItem', 'PutItem']]);
});

test('under every fault, each record of a batch stays one operation, and its stored result never runs again', async () => {
  const { deliver, runs } = consumer();
  await library.database.underEveryFault({
    send: async (key) => ({ failures: await deliver(3, key), runs: runs.length }),
    check({ retried, repeated }) {
      expect([retried.failures, repeated]).toEqual([[], retried]);
      expect(new Set(runs.splice(0).map(({ operationId }) => operationId)).size).toBe(3);
    },
  });
});

test('a batch whose every reply is lost runs no record twice, and fails none', async () => {
  const client = answering((statements, send) => send(statements).then(() => Promise.reject(new Error('lost'))));
  const { deliver, runs } = consumer({ client, atMostOnce: true });
  expect([await deliver(5), await deliver(5), runs.length]).toEqual([[], [], 5]);
});

test.each(['TransactionConflict', 'ThrottlingError', 'ValidationError'])(
  'a record that meets a %s is sent alone, and its neighbours do not wait for it',
  async (Code) => {
    const client = answering(async ([, ...others], send) => ({
      Responses: [{ Error: { Code } }, ...(await send(others)).Responses],
    }));
    const { deliver, runs } = consumer({ client });
    const held = library.faults.inject('hold', { on: 'PutItem' });
    const delivery = deliver(5);
    await expect.poll(() => runs.length, { timeout: 10_000 }).toBe(4);
    held.release();
    expect([await delivery, runs.length]).toEqual([[], 5]);
  },
);

test.each([
  ['the call', () => Promise.reject(Object.assign(new Error('No.'), { name: 'AccessDeniedException' }))],
  [
    'each statement',
    async (statements) => ({ Responses: statements.map(() => ({ Error: { Code: 'AccessDenied' } })) }),
  ],
])('a role that is denied %s of a batch works, and tries no second one', async (_name, deny) => {
  const denied = vi.fn(deny);
  const { deliver, runs } = consumer({ client: answering(denied) });
  expect([await deliver(5), await deliver(5), runs.length, denied.mock.calls.length]).toEqual([[], [], 5, 1]);
});

test('a put is not sent once its caller has left, and none waits for a timer or another batch', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const sent = [];
  const put = gatherPuts({
    maxSize: 2,
    putOne: async ({ record }) => sent.push(record.id),
    putMany: () => gate().pass(),
  });
  const putOf = (id, limitMs) => put({ record: { id } }, Deadline.of().within(limitMs));
  for (const id of ['stuck', 'stuck too']) putOf(id, 1000);
  await expect(putOf('late', 0)).rejects.toThrow('out of time');
  await putOf('lone', 1000);
  expect(sent).toEqual(['lone']);
});

test('with maxInFlight, puts gather while the store is busy, and go when a batch ends', async () => {
  const hold = gate();
  const batches = [];
  async function putMany(puts) {
    batches.push(puts.map(({ record }) => record.id));
    await hold.pass();
    return puts.map(() => ({ kind: 'written' }));
  }
  const put = gatherPuts({ maxSize: 10, maxInFlight: 1, putMany });
  const puts = [];
  for (const id of 'abc') {
    puts.push(put({ record: { id } }, Deadline.of()));
    await new Promise(setImmediate);
  }
  expect(batches).toEqual([['a']]);
  hold.open();
  await Promise.all(puts);
  expect(batches).toEqual([['a'], ['b', 'c']]);
});
