import { expect, test } from 'vitest';
import { bundleSimulation, runJob } from '../simulation/simulate.js';

// `npm run test:simulation` runs more of them, and shows that their checks can fail.
test('150 simulated schedules keep all eight promises', { timeout: 300_000 }, async () => {
  const { failures, counts } = await runJob(await bundleSimulation('short'), 'schedules', {
    firstSeed: 1,
    lastSeed: 150,
  });
  expect(failures).toEqual([]);
  expect(counts.charges).toBeGreaterThan(50);
});
