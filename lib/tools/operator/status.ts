import { isMigrated, progressOf } from '../../payments/index.js';
import type { Deployment } from './deployment.js';
import { Outbox } from './outbox.js';

type Finding = { readonly isHealthy: boolean; readonly detail: string };

// As the ReconcilerStalled alarm.
const MAX_LAG_MINUTES = 60;

/** Each check runs by itself, so that one that fails hides none of the others. */
export async function checkDeployment({ settings, services, stack }: Deployment) {
  const { table, deadline } = services;
  const checks: Record<string, () => Promise<Finding>> = {
    async provider() {
      await (await services.provider()).list({ kind: 'payment', fromMs: Date.now() }, deadline);
      return { isHealthy: true, detail: `It takes our requests, in ${settings.mode} mode.` };
    },
    async reconciler() {
      const scans = await Promise.all(['refunds', 'disputes'].map((scan) => progressOf(table, scan, deadline)));
      const untilMs = Math.min(...scans.map((progress) => progress?.furthestMs ?? 0));
      // A local runner always has its schedule. A stack's may be missing.
      if (untilMs <= 0)
        return { isHealthy: !stack, detail: 'It has not yet run. Its first scan is due after 15 minutes.' };
      const minutes = Math.round((Date.now() - untilMs) / 60_000);
      return { isHealthy: minutes <= MAX_LAG_MINUTES, detail: `It has read everything older than ${minutes} minutes.` };
    },
    async migration() {
      if (await isMigrated(services)) return { isHealthy: true, detail: 'Every record is up to date.' };
      return { isHealthy: false, detail: 'Some lists and exports are not ready yet.' };
    },
    ...(stack && {
      async pipe() {
        const { CurrentState: state, StateReason: reason = '' } = (await Outbox.open(stack)).pipe;
        return { isHealthy: state === 'RUNNING', detail: `${state} ${reason}`.trim() };
      },
      async deadLetters() {
        const count = await (await Outbox.open(stack)).countDeadLetters();
        return { isHealthy: count === 0, detail: `${count} in the queue.` };
      },
    }),
  };
  return Promise.all(
    Object.entries(checks).map(async ([name, check]) => ({
      name,
      ...(await check().catch((error) => ({ isHealthy: false, detail: error.message }))),
    })),
  );
}
