import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { MUTANTS } from './mutants.js';
import { bundleSimulation, runJob } from './simulate.js';

const SEEDS_PER_JOB = 5000;
const MAX_FAILURES = 10;

const options = {
  schedules: { type: 'string', default: '100000' },
  seed: { type: 'string' },
  mutant: { type: 'string' },
} as const;
const { schedules, seed, mutant } = parseArgs({ options }).values;
if (!/^[1-9]\d*$/.test(seed ?? schedules) || (mutant && !Object.hasOwn(MUTANTS, mutant))) {
  console.error(`Usage: npm run simulate -- [--schedules N | --seed N] [--mutant ${Object.keys(MUTANTS).join('|')}]`);
  process.exit(2);
}

const bundle = await bundleSimulation('command', mutant);
const lastSeed = Number(seed ?? schedules);
const totals = {};
let nextSeed = Number(seed ?? 1);
let failures = 0;
// A long run goes on, to show every rare failure at once. A mutant needs to be caught only once.
const maxFailures = mutant ? 1 : MAX_FAILURES;

async function work() {
  while (nextSeed <= lastSeed && failures < maxFailures) {
    const seeds = { firstSeed: nextSeed, lastSeed: Math.min(lastSeed, nextSeed + SEEDS_PER_JOB - 1) };
    nextSeed += SEEDS_PER_JOB;
    const job = { ...seeds, maxFailures, isTraced: Boolean(seed), soughtPromise: MUTANTS[mutant]?.breaks };
    const result = await runJob(bundle, 'schedules', job);
    for (const [name, count] of Object.entries(result.counts)) totals[name] = (totals[name] ?? 0) + count;
    for (const failure of result.failures) {
      failures++;
      console.log(`Seed ${failure.seed} broke a promise:\n${failure.violations.join('\n')}`);
      console.log(`Replay it: npm run simulate -- --seed ${failure.seed}${mutant ? ` --mutant ${mutant}` : ''}`);
    }
    console.log(`${totals.schedules} schedules`);
  }
}
await Promise.all(Array.from({ length: availableParallelism() }, work));

console.log(totals);
console.log(`${totals.schedules} schedules: ${failures ? `${failures} broke a promise` : 'no promise was broken'}.`);
process.exitCode = failures ? 1 : 0;
