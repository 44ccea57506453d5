import { createdAtMsOf, type Dispute, isEnding, isFinal, isLive, type MoneyRecord, type Refund } from './model.js';

const MINUTE_MS = 60_000;
const DAY_MS = 86400_000;
/** How long an `unresolved` record waits for its caller's retry. */
export const ABANDONED_AFTER_MS = 15 * MINUTE_MS;
// Stripe says 30 days.
const REFUND_CAN_FAIL_FOR_MS = 35 * DAY_MS;
const CLOSED_DISPUTE_STATUSES = new Set(['won', 'lost', 'warning_closed', 'prevented']);

export const isOpenDispute = ({ status }: Dispute): boolean => !CLOSED_DISPUTE_STATUSES.has(status);

/** The failure reason of a refund that an operator has ended. */
export const DECIDED_NOT_MADE = 'not_made';

/** Whether the provider may still finish one of its sends. It would list that under the send's time, behind the scan. */
export const hasOpenSend = ({ spentKeys, failureReason }: Refund): boolean =>
  Boolean(spentKeys) || failureReason === DECIDED_NOT_MADE;

/** Waits half the age, so that a month of checks costs about 30 reads of the provider's allowance of 500. */
function nextCheckAtMs(sinceMs: number, nowMs: number): number {
  const ageMs = Math.max(0, nowMs - sinceMs);
  return nowMs + Math.ceil(ageMs < REFUND_CAN_FAIL_FOR_MS ? Math.min(ageMs / 2, 2 * DAY_MS) : ageMs / 2);
}

/** The time of the record's next check, or nothing if the provider will not change it any more. */
export function checkTimeOf(record: MoneyRecord, nowMs: number): number | undefined {
  if (record.kind === 'payment' && isEnding(record)) return nowMs + MINUTE_MS;
  if (record.status === 'unresolved') return nowMs + ABANDONED_AFTER_MS;
  const createdAtMs = createdAtMsOf(record.id);
  const nextMs = nextCheckAtMs(createdAtMs, nowMs);
  switch (record.kind) {
    case 'payment': {
      // A dispute can start months after its payment, and its deadline is then days away.
      if (record.disputes.some(isOpenDispute)) return Math.min(nextMs, nowMs + DAY_MS);
      if (isLive(record)) return isFinal(record) ? undefined : nextMs;
      // We canceled it while a confirm may have been under way. One more read shows that the provider kept its word.
      const wasInDoubt = record.ending && record.providerId && record.version === 1;
      return wasInDoubt && nowMs < createdAtMs + DAY_MS ? createdAtMs + DAY_MS : undefined;
    }
    case 'refund': {
      if (!isFinal(record) && record.status !== 'succeeded') return nextMs;
      const mayBringNews = record.status === 'succeeded' || hasOpenSend(record);
      return mayBringNews && nowMs - createdAtMs <= REFUND_CAN_FAIL_FOR_MS ? nextMs : undefined;
    }
  }
}
