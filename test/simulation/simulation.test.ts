import { beforeAll, expect, test, vi } from 'vitest';
import { MUTANTS } from './mutants.js';
import { FAULTS } from './network.js';
import { bundleSimulation, runJob } from './simulate.js';

vi.setConfig({ testTimeout: 900_000 });

const SITUATIONS = [
  ...['create', 'confirm', 'capture', 'cancel', 'refund'].flatMap((call) => [`500 to a ${call}`, `late ${call}`]),
  ...['takeovers', 'abandoned', 'brokenWords', 'refundsForAnOperator', 'keysReusedAfterTtl', 'webhooks', 'disputes'],
  ...['newDeploymentId', 'rotatedSecret', 'otherAccountsSecret', 'furtherPages', 'stepsInLaterAttempts', 'batches'],
  ...[201, 400, 402, 409, 412].map((status) => `createPayment ${status}`),
  ...['createRefund 201', 'createRefund 400', 'createRefund 409', 'capturePayment 200', 'capturePayment 400'],
  ...['cancelPayment 200', 'cancelPayment 400'],
];

let real;
beforeAll(async () => {
  real = await bundleSimulation('real');
});

test('1,500 schedules keep all eight promises, and meet every kind of fault', async () => {
  const { failures, counts } = await runJob(real, 'schedules', { firstSeed: 1, lastSeed: 1500 });
  expect(failures).toEqual([]);
  for (const name of [...FAULTS, ...SITUATIONS]) expect(counts[name], name).toBeGreaterThan(2);
});

test("Stripe's reads are the same on an idle account and on one that takes 10 other payments a second", async () => {
  const run = (otherPayments) => runJob(real, 'schedules', { firstSeed: 1, lastSeed: 30, otherPayments });
  const [idle, busy] = [await run(0), await run(3000)];
  expect(idle.counts.stripeReads).toBeGreaterThan(100);
  expect(busy).toEqual(idle);
});

test.for(Object.keys(MUTANTS))('%s is caught, by a seed that replays', async (name) => {
  const { breaks, seed } = MUTANTS[name];
  const bundle = await bundleSimulation('mutant', name);
  const search = { firstSeed: seed, lastSeed: seed + 30_000, soughtPromise: breaks };
  const { failures } = await runJob(bundle, 'schedules', search);
  expect(failures).toMatchObject([{ violations: expect.arrayContaining([expect.stringMatching(`^${breaks}:`)]) }]);
  const replay = await runJob(bundle, 'schedules', { firstSeed: failures[0].seed, lastSeed: failures[0].seed });
  expect(replay.failures).toEqual(failures);
});
