import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { startRemote } from '../support/tls.js';
import { awsResponse, DELAYS } from './backend.js';
import { asCdkBundles, OURS, PEER, TUNED_PEER, tuned } from './contenders.js';
import { PAYMENT, times } from './events.js';
import { withInstance } from './instance.js';
import { inTurn, median, printTable, rounded, spread } from './statistics.js';

const [RECORDS, FEW_RECORDS, SMALL_BATCHES] = [1000, 10, 50];

const recordOf = (orderId) => ({
  messageId: randomUUID(),
  receiptHandle: 'r'.repeat(400),
  body: JSON.stringify({ orderId, ...PAYMENT }),
  attributes: { ApproximateReceiveCount: '1', SentTimestamp: String(Date.now()) },
  messageAttributes: {},
  eventSource: 'aws:sqs',
  eventSourceARN: 'arn:aws:sqs:us-east-1:111111111111:orders',
  awsRegion: 'us-east-1',
});

const batchOf = (count) => [{ Records: times(count, () => recordOf(randomUUID())) }];

const writesIn = (body) => JSON.parse(body).Statements ?? [body];
const acceptAll = (_request, body) => awsResponse({ Responses: writesIn(body).map(() => ({})) });

/** Prints one table, and returns the faster peer's figures divided by ours. */
export async function sqs(backend, rounds = 7) {
  // DynamoDB Local cannot take 50 calls at once in 5 ms each. Every record is new, so a stand-in can accept each write.
  const dynamoDB = Object.assign(await startRemote(backend.certificate, acceptAll), DELAYS.dynamoDB);
  const environment = { ...backend.environment, AWS_ENDPOINT_URL_DYNAMODB: dynamoDB.url };
  const contenders = {
    [OURS]: await tuned('our-queue'),
    [PEER]: await asCdkBundles('peer-queue'),
    // Our client options would harm this peer: it starts all records at once, and their wait for a socket times out.
    [TUNED_PEER]: await tuned('peer-queue', { IS_TUNED: '' }),
  };
  const entries = Object.entries(contenders).map(([name, contender]) => ({ name, contender, runs: [] }));
  for (const { contender, runs } of inTurn(entries, rounds)) {
    await withInstance(contender, { environment }, async (instance) => {
      await instance.run(batchOf(1));
      await instance.run(batchOf(RECORDS));
      dynamoDB.calls = [];
      const { latenciesMs, cpuMs, peakMb } = await instance.run(batchOf(RECORDS));
      const { calls } = dynamoDB;
      dynamoDB.calls = undefined;
      assert.equal(calls.flatMap(({ body }) => writesIn(body)).length, 2 * RECORDS);
      const small = await instance.run(times(SMALL_BATCHES, () => batchOf(FEW_RECORDS)).flat());
      runs.push({ ms: latenciesMs[0], cpuMs, peakMb, calls: calls.length, smallCpuMs: small.cpuMs });
    });
  }
  dynamoDB.stop();

  const valuesOf = ({ runs }, measure) => runs.map((run) => run[measure]);
  const rows = entries.map((entry) => ({
    '': entry.name,
    'Batch, ms': spread(valuesOf(entry, 'ms')),
    'CPU ms': rounded(median(valuesOf(entry, 'cpuMs'))),
    'Peak resident MB': rounded(median(valuesOf(entry, 'peakMb'))),
    Calls: median(valuesOf(entry, 'calls')),
    [`CPU ms for ${FEW_RECORDS} records`]: rounded(median(valuesOf(entry, 'smallCpuMs'))),
  }));
  printTable(`A queue's batch of ${RECORDS} records`, rows);
  function ratioOf(measure) {
    const [ours, ...peers] = entries.map((entry) => median(valuesOf(entry, measure)));
    return rounded(Math.min(...peers) / ours);
  }
  return { sqsBatch: ratioOf('ms'), sqsSmallBatchCpu: ratioOf('smallCpuMs') };
}
