import { changeOf, newPayment, statusChange } from '../domain/changes.js';
import { ABANDONED_AFTER_MS } from '../domain/checks.js';
import { isEnding, type Payment } from '../domain/model.js';
import { draftOf, type PaymentOrder, toPaymentOrder } from '../domain/order.js';
import { declineOfRejection, type ProviderPayment, type Rejection } from '../domain/provider-objects.js';
import type { PaymentRequest } from '../domain/requests.js';
import type { Validated } from '../domain/validation.js';
import { adoptOldKey, findOldPayment, resendOldRequest, withOldReference } from './earlier-releases.js';
import { type Outcome, type Plan, type Planned, recorded, rejected, tryWrites, withoutWrites } from './plan.js';
import { finishEnding, hasTakenNothing, markEnding, planChange, planPayment, save } from './record-payment.js';
import { fetchExisting, isOldKey, type KeyedCall, sendDeadlineOf } from './services.js';
import { liveHolderOf, settleNow } from './settle-payment.js';

// A payment has one intent, whose id is stored before it can be confirmed. An intent charges at most once, and never
// after it is canceled. So however often these steps are repeated, or interrupted, the payment charges at most once.

/** The payment code's deadline comes a little before its attempt ends, and a retry needs a moment after that. */
const ATTEMPT_MARGIN_MS = 3000;

type PaymentPlan = Plan<Outcome<Payment>>;

type Run = KeyedCall & { readonly order: PaymentOrder };

export async function createPayment(call: KeyedCall, validated: Validated<PaymentRequest>): Promise<PaymentPlan> {
  const { table, deployment, deadline, attempt, address } = call;
  const stored = attempt.attempt === 1 ? undefined : await table.getPayment(address, deadline);
  if (validated.kind === 'valid') {
    return resume({ ...call, order: toPaymentOrder(validated.request, deployment.id, address) }, stored);
  }
  // A release with looser validation may have begun what this one refuses.
  const begun = stored ? await settleNow(call, stored) : await findOldPayment(call);
  return begun ? recorded(begun) : rejected(validated.rejection);
}

/** Takes the next step that the record calls for. Whoever finds that the record has changed comes back here. */
async function resume(run: Run, payment: Payment | undefined): Promise<PaymentPlan> {
  if (!payment) return begin(run);
  if (isEnding(payment)) return respond(run, await finishEnding(run, payment));
  if (payment.status !== 'unresolved') return recorded(await withOldReference(run, payment, run.order.reference));
  if (payment.oldSend) return resume(run, await resendOldRequest(run, payment, payment.oldSend, run.order));
  if (!payment.providerId) return createIntent(run, payment);

  // An earlier confirm may have arrived, or may still be on its way.
  const intent = await fetchExisting(run, 'payment', payment.providerId);
  if (!intent.isUnconfirmed) return conclude(run, payment, intent);
  const kept = changeOf(payment, { abandonedAtMs: Date.now() + ABANDONED_AFTER_MS });
  const isKept = await tryWrites(run, run.table.writesOf(kept));
  return isKept ? confirm(run, kept.record, intent.providerId, 'again') : restart(run);
}

const restart = async (run: Run) => resume(run, await run.table.getPayment(run.address, run.deadline));

/** Step 1: check the reference. An order that has a live payment costs no call to the provider. */
async function begin(run: Run): Promise<PaymentPlan> {
  const { attempt, address, order } = run;
  const paymentId = await liveHolderOf(run, address, order.reference);
  if (paymentId) return withoutWrites({ kind: 'referenceInUse', paymentId });
  if (isOldKey(attempt)) return resume(run, await adoptOldKey(run, attempt, address.tenant, draftOf(order)));
  return createIntent(run, newPayment(address, draftOf(order), run.table.mode === 'live'));
}

/** Step 2: create the intent, and store its id. It has no payment method, so a spare one can never charge. */
async function createIntent(run: Run, payment: Payment): Promise<PaymentPlan> {
  const { attempt, order } = run;
  const provider = await run.provider().catch((error) => giveUpForNow(run, payment, error));
  const key = `${payment.id}-create-${attempt.attempt}`;
  const created = await provider.create(order, key, sendDeadlineOf(run));
  switch (created.kind) {
    case 'done': {
      const { providerId } = created.object;
      const attemptMs = Math.min(run.deadline.remainingMs + ATTEMPT_MARGIN_MS, ABANDONED_AFTER_MS);
      const change = changeOf(payment, { providerId, abandonedAtMs: Date.now() + attemptMs });
      const { result, writes } = await planChange(run, change);
      const isStored = await tryWrites(run, [...writes, ...run.deployment.writesToNote()]);
      return isStored ? confirm(run, result, providerId, 'first') : restart(run);
    }
    case 'rejected':
      // After an earlier attempt, only a record can keep that one from storing its intent after all.
      return attempt.attempt === 1 ? rejected(created.rejection) : fail(run, payment, created.rejection);
    case 'failed':
      attempt.markNoEffect();
      return giveUpForNow(run, payment, created.error);
  }
}

/** Step 3: confirm it. Only the attempt that stored the intent's id knows that its confirm is the first. */
async function confirm(run: Run, payment: Payment, providerId: string, turn: 'first' | 'again'): Promise<PaymentPlan> {
  const { attempt, order } = run;
  const { spentKeys = 0 } = payment;
  const key = `${payment.id}-confirm-${spentKeys + 1}`;
  const confirmed = await (await run.provider()).confirm(providerId, order, key, sendDeadlineOf(run));
  switch (confirmed.kind) {
    case 'done':
      return conclude(run, payment, confirmed.object);
    case 'rejected': {
      const { rejection, object, covers } = confirmed;
      if (turn === 'first' && covers !== 'send') return fail(run, payment, rejection, object);
      return conclude(run, payment, await fetchExisting(run, 'payment', providerId), rejection);
    }
    case 'failed': {
      const { ran, isKeySpent, error } = confirmed;
      if (ran === 'no') attempt.markNoEffect();
      if (!isKeySpent) return giveUpForNow(run, payment, error);
      if (ran !== 'earlier') return giveUpForNow(run, payment, error, spentKeys + 1);
      // That was an earlier attempt's failure, played back. This attempt has yet to try.
      return resume(run, await save(run, changeOf(payment, { spentKeys: spentKeys + 1 })));
    }
  }
}

/** Step 4: record the result. Another confirm may be on its way, so a decline is final only after a cancel. */
async function conclude(run: Run, payment: Payment, intent: ProviderPayment, refusal?: Rejection) {
  if (!hasTakenNothing(intent)) return respond(run, await planPayment(run, payment, intent, 'fresh'));
  const decline = intent.isUnconfirmed && refusal ? declineOfRejection(refusal) : intent.decline;
  const marked = await markEnding(run, payment, decline);
  return isEnding(marked) ? respond(run, await finishEnding(run, marked), refusal) : resume(run, marked);
}

/** For a rejection that no other confirm can follow. The commit frees the reference. */
async function fail(run: Run, payment: Payment, rejection: Rejection, intent?: ProviderPayment): Promise<PaymentPlan> {
  const paymentMethod = intent?.paymentMethod ?? payment.paymentMethod;
  const change = statusChange(payment, 'failed', { decline: declineOfRejection(rejection), paymentMethod });
  return respond(run, await planChange(run, change), rejection);
}

/** Ends the attempt with a 503. The record lets its caller read or cancel the payment, and waits for the retry. */
async function giveUpForNow(run: Run, payment: Payment, error: Error, spentKeys = payment.spentKeys): Promise<never> {
  const change = changeOf(payment, { abandonedAtMs: Date.now() + ABANDONED_AFTER_MS, spentKeys });
  await tryWrites(run, (await planChange(run, change)).writes);
  throw error;
}

function respond(run: Run, { result: record, writes }: Planned<Payment>, rejection?: Rejection): PaymentPlan {
  return { result: { kind: 'recorded', record, rejection }, writes, again: () => restart(run) };
}
