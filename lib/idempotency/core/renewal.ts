import { Deadline } from '../../shared/deadline.js';
import type { Saved } from './verdict.js';

// Node's timers fire at once when they are set for longer.
const MAX_TIMER_MS = 2 ** 31 - 1;

/**
 * Renews a lease three times in its length, and calls `onLost` if it is taken or runs out. Returns the function that
 * stops this. Its timers do not keep the process alive.
 */
export function keepRenewing(leaseMs: number, renew: (deadline: Deadline) => Promise<Saved>, onLost: () => void) {
  const periodMs = Math.min(leaseMs, MAX_TIMER_MS);
  const firstEnd = Deadline.of().within(periodMs);
  let isStopped = false;
  let expiry: ReturnType<typeof setTimeout> | undefined;
  const renewal = setInterval(async () => {
    expiry ??= setTimeout(onLost, Math.max(0, firstEnd.remainingMs)).unref();
    const renewedUntil = Deadline.of().within(periodMs);
    // After a failed renewal the next one tries again, until `expiry` gives up.
    const [result] = await Promise.allSettled([renew(renewedUntil)]);
    if (isStopped || result.status === 'rejected') return;
    clearTimeout(expiry);
    expiry = setTimeout(onLost, result.value.kind === 'written' ? renewedUntil.remainingMs : 0).unref();
  }, periodMs / 3).unref();

  return () => {
    isStopped = true;
    clearInterval(renewal);
    clearTimeout(expiry);
  };
}
