import { setTimeout as sleep } from 'node:timers/promises';
import { type ReconcileEvent, SETTLE_INTERVAL_SECONDS } from '../../api/contract/definition.js';
import { createRuntime, servicesFor } from '../../api/index.js';
import { reconcilerLagMs } from '../reconciler-lag.js';
import type { LocalConfig } from './config.js';
import type { LocalFunction } from './local-function.js';
import { logError } from './log.js';
import type { Storage } from './storage.js';

/** Brings older records up to date, and then stands in for the stack's two schedules. */
export async function startReconciler(reconcile: LocalFunction, config: LocalConfig, storage: Storage): Promise<void> {
  async function run(event: ReconcileEvent): Promise<void> {
    const result = await reconcile.invoke(event);
    if (result !== 'throttled' && 'error' in result) logError({ function: 'reconcile', ...event, ...result });
  }
  async function runEvery(seconds: number, event: ReconcileEvent, passedMs = 0): Promise<never> {
    await sleep(Math.max(0, seconds * 1000 - passedMs), event).then(run);
    for (;;) await sleep(seconds * 1000, event).then(run);
  }

  // If this fails, the next `settle` goes on with it.
  await run({ task: 'migrate' });
  // The schedule goes on across restarts, so a runner that has been off, or cannot tell, runs at once.
  void reconcilerLagMs(servicesFor(createRuntime(storage.settings, storage.client)))
    .catch(() => Number.POSITIVE_INFINITY)
    .then((lagMs) => runEvery(config.reconcileIntervalSeconds, { shard: 0 }, lagMs));
  void runEvery(Math.min(config.reconcileIntervalSeconds, SETTLE_INTERVAL_SECONDS), { task: 'settle' });
}
