import { isMigrated } from '../../payments/index.js';
import { reconcilerLagMs } from '../reconciler-lag.js';
import type { Deployment } from './deployment.js';
import { Outbox } from './outbox.js';

type Finding = { readonly isHealthy: boolean; readonly detail: string };

// As the ReconcilerStalled alarm.
const MAX_LAG_MINUTES = 60;

/** Each check runs by itself, so that one that fails hides none of the others. */
export async function checkDeployment({ settings, services, stack }: Deployment) {
  const checks: Record<string, () => Promise<Finding>> = {
    async provider() {
      await (await services.provider()).list({ kind: 'payment', fromMs: Date.now() }, services.deadline);
      return { isHealthy: true, detail: `It takes our requests, in ${settings.mode} mode.` };
    },
    async reconciler() {
      const minutes = Math.ceil((await reconcilerLagMs(services)) / 60_000);
      return { isHealthy: minutes <= MAX_LAG_MINUTES, detail: `It has read all but the last ${minutes} min.` };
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
