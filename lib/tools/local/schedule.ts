import { setTimeout as sleep } from 'node:timers/promises';
import { type ReconcileEvent, SETTLE_INTERVAL_SECONDS } from '../../api/contract/definition.js';
import type { LocalConfig } from './config.js';
import type { LocalFunction } from './local-function.js';
import { logError } from './log.js';

/** Brings older records up to date, and then stands in for the stack's two schedules. */
export async function startReconciler(reconcile: LocalFunction, config: LocalConfig): Promise<void> {
  async function run(event: ReconcileEvent): Promise<void> {
    const result = await reconcile.invoke(event);
    if (result !== 'throttled' && 'error' in result) logError({ function: 'reconcile', ...event, ...result });
  }
  async function runEvery(seconds: number, event: ReconcileEvent): Promise<never> {
    for (;;) await sleep(seconds * 1000, event).then(run);
  }

  // If this fails, the next `settle` goes on with it.
  await run({ task: 'migrate' });
  void runEvery(config.reconcileIntervalSeconds, { shard: 0 });
  void runEvery(Math.min(config.reconcileIntervalSeconds, SETTLE_INTERVAL_SECONDS), { task: 'settle' });
}
