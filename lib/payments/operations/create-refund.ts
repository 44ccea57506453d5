import { faultOfUnit } from '../domain/amounts.js';
import { changeOf, newRefund } from '../domain/changes.js';
import { withLabels, withoutLabels } from '../domain/labels.js';
import { type Address, isLiveRefund, type Refund, refundIdOf } from '../domain/model.js';
import { invalid, type Rejection } from '../domain/provider-objects.js';
import type { RefundRequest } from '../domain/requests.js';
import type { Validated } from '../domain/validation.js';
import { ProviderError, RESEND_WINDOW_MS } from '../providers/provider.js';
import { type Outcome, type Plan, rejected, tryWrites, withoutWrites } from './plan.js';
import { refresh } from './record-payment.js';
import {
  planNotMade,
  planRefund,
  planRefundChanges,
  type Refunded,
  readRefunded,
  recordRefundsOf,
  refundIn,
  rereadRefunded,
} from './record-refund.js';
import { type Attempt, mayHaveOldSend, type Services } from './services.js';

// A refund has no second phase. So it is recorded before it is sent, and is sent again only where that cannot make two.

const SAVE_RESERVE_MS = 400;

type RefundPlan = Plan<Outcome<Refund>>;

/** One attempt at a refund. */
interface Run {
  readonly services: Services;
  readonly attempt: Attempt;
  readonly address: Address;
  readonly request: RefundRequest;
  /** Whether an earlier attempt's send may have reached the provider. */
  readonly isInDoubt: boolean;
}

export async function createRefund(
  services: Services,
  attempt: Attempt,
  { tenant, paymentId }: Address,
  validated: Validated<RefundRequest>,
): Promise<RefundPlan> {
  const address = { tenant, paymentId, id: refundIdOf(attempt.operationId) };
  const stored = await readRefunded(services, address);
  if (!stored) return withoutWrites({ kind: 'notFound' });
  const own = refundIn(stored, address);
  const isInDoubt = own ? own.status === 'unresolved' && attempt.mayHaveRun : mayHaveOldSend(attempt);
  const known = isInDoubt ? await recordRefundsOf(services, address) : stored;
  if (validated.kind === 'valid')
    return resume({ services, attempt, address, request: validated.request, isInDoubt }, known, isInDoubt);
  // A release with looser validation may have sent what this one refuses.
  return refundIn(known, address) ? respond(address, withoutWrites(known)) : rejected(validated.rejection);
}

/** `isListed` means that `known` has just been compared with the provider's list. */
async function resume(run: Run, known: Refunded, isListed: boolean): Promise<RefundPlan> {
  const { services, address, request, isInDoubt } = run;
  const own = refundIn(known, address);
  if (own?.status === 'unresolved') return send(run, known, own);
  if (own) return respond(address, withoutWrites(known));
  const restart = async () => resume(run, await rereadRefunded(services, address), isListed);
  if ((await refresh(services, known.payment)) !== known.payment) return restart();

  const { payment, refunds } = known;
  const fault = payment.status === 'succeeded' ? faultOfUnit(request, payment.currency) : NOT_PAID;
  if (fault) return rejected(invalid(fault));
  const live = refunds.filter(isLiveRefund);
  const holder = live.find(({ reference }) => reference === request.reference);
  const left = payment.amountCaptured - live.reduce((sum, { amount }) => sum + amount, 0);
  const amount = request.amount ?? left;
  const isTooMuch = amount > left || left <= 0;
  // A refund in the way may have failed without our knowing.
  if (!holder && isTooMuch && !isListed && live.length > 0)
    return resume(run, await recordRefundsOf(services, address), true);
  if (holder) return withoutWrites({ kind: 'referenceInUse', paymentId: payment.id, refundId: holder.id });
  if (isTooMuch) return rejected(tooMuch(known, left));

  // The provider knows best what is left, but not what an unresolved refund may yet take.
  const sentAmount = payment.unresolvedRefunds > 0 && !isInDoubt ? amount : request.amount;
  const refund = newRefund(payment, address.id, {
    amount,
    reason: request.reason ?? null,
    reference: request.reference ?? null,
    metadata: withoutLabels(labelsOf(run)),
    send: { atMs: isInDoubt ? run.attempt.startedAtMs : Date.now(), amount: sentAmount },
  });
  const { result, writes } = planRefundChanges(services, known, [changeOf(refund, {})]);
  if (await tryWrites(services, writes)) return resume(run, result, isListed);
  await services.deadline.backOff(3);
  return restart();
}

const NOT_PAID =
  'This payment has taken no money, so there is nothing to refund. To release an authorization, cancel it.';

function tooMuch({ payment }: Refunded, left: number): Rejection {
  const held = payment.unresolvedRefunds > 0 ? ' That counts the refunds that are still unresolved.' : '';
  return { code: 'refund_exceeds_payment', detail: `amount: ${Math.max(0, left)} is left to refund.${held}` };
}

const labelsOf = ({ services, address, request }: Run) =>
  withLabels(request.metadata, services.deployment.id, address, request.reference);

async function send(run: Run, known: Refunded, own: Refund): Promise<RefundPlan> {
  const { services, attempt, address, isInDoubt } = run;
  const { spentKeys = 0, send: { atMs = 0, amount = undefined } = {} } = own;
  const isKeyRemembered = spentKeys === 0 && (!isInDoubt || Date.now() < atMs + RESEND_WINDOW_MS);
  if (!isKeyRemembered && !cannotBeMadeTwice(known, amount)) throw cannotSay(own);

  const order = {
    paymentProviderId: known.payment.providerId ?? '',
    amount,
    reason: own.reason ?? undefined,
    metadata: labelsOf(run),
  };
  const key = spentKeys === 0 ? own.id : `${own.id}-${spentKeys + 1}`;
  const sent = await (await services.provider()).refund(order, key, services.deadline.minus(SAVE_RESERVE_MS));
  switch (sent.kind) {
    case 'done':
      return respond(address, await planRefund(services, address, sent.object, known));
    case 'rejected': {
      const { rejection, covers } = sent;
      const isOnlySend = isKeyRemembered && (covers === 'key' || (covers === 'call' && !isInDoubt));
      const latest = isOnlySend ? known : await recordRefundsOf(services, address);
      // A "no" under one key does not stop the provider from finishing what it began under another.
      if (!isKeyRemembered && refundIn(latest, address)?.status === 'unresolved') throw cannotSay(own);
      return respond(
        address,
        await planNotMade(services, address, rejection.providerCode ?? rejection.code, latest),
        rejection,
      );
    }
    case 'failed': {
      if (sent.ran === 'no') attempt.markNoEffect();
      if (!sent.isKeySpent) throw sent.error;
      const { result, writes } = planRefundChanges(services, known, [changeOf(own, { spentKeys: spentKeys + 1 })]);
      // If that was an earlier attempt's failure, played back, this attempt has yet to try.
      if ((await tryWrites(services, writes)) && sent.ran === 'earlier')
        return resume({ ...run, isInDoubt: true }, result, true);
      throw sent.error;
    }
  }
}

/** Whether the provider would refuse a second one as more than is left, even if every other refund failed. */
const cannotBeMadeTwice = ({ payment }: Refunded, amount: number | undefined): boolean =>
  amount === undefined ? payment.amountRefunded === 0 : 2 * amount > payment.amountCaptured;

const cannotSay = ({ id }: Refund) =>
  new ProviderError('indeterminate', `The provider does not show ${id}, and may still make it.`);

const NOT_MADE = invalid('This refund was not made, and never will be. To refund, send a new request with a new key.');

function respond(address: Address, { result, writes, again }: Plan<Refunded>, rejection = NOT_MADE): RefundPlan {
  const record = refundIn(result, address);
  if (record?.status === 'unresolved') throw cannotSay(record);
  return {
    result: record?.providerId ? { kind: 'recorded', record } : { kind: 'rejected', rejection },
    writes,
    again: async () => respond(address, await again(), rejection),
  };
}
