import { isMigrated, progressOf } from '../../payments/index.js';
import type { Deployment } from './deployment.js';
import { Outbox } from './outbox.js';

export interface Check {
  readonly name: string;
  readonly isHealthy: boolean;
  readonly detail: string;
}

type Finding = Omit<Check, 'name'>;

// As the ReconcilerStalled alarm.
const MAX_LAG_MINUTES = 60;

/** Each check runs by itself, so that one that fails hides none of the others. */
export async function checkDeployment({ runtime, services, stack }: Deployment): Promise<Check[]> {
  const { settings } = runtime;
  const { table, deadline } = services;
  const checks: Record<string, () => Promise<Finding>> = {
    async provider() {
      await (await services.provider()).list({ kind: 'payment', fromMs: Date.now() }, deadline);
      return { isHealthy: true, detail: `It takes our requests, in ${settings.mode} mode.` };
    },
    async reconciler() {
      const scans = await Promise.all(['refunds', 'disputes'].map((scan) => progressOf(table, scan, deadline)));
      const untilMs = Math.min(...scans.map((progress) => progress?.furthestMs ?? 0));
      if (untilMs <= 0) return { isHealthy: false, detail: 'It has not yet run.' };
      const minutes = Math.round((Date.now() - untilMs) / 60_000);
      return { isHealthy: minutes <= MAX_LAG_MINUTES, detail: `It has read everything older than ${minutes} minutes.` };
    },
    async migration() {
      const isHealthy = await isMigrated(services);
      return {
        isHealthy,
        detail: isHealthy ? 'Every record is up to date.' : 'Some lists and exports are not ready yet.',
      };
    },
    ...(stack && {
      async pipe() {
        const { state, reason } = (await Outbox.open(stack)).pipe;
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
