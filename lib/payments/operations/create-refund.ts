import { faultOfUnit } from '../domain/amounts.js';
import { changeOf, newRefund } from '../domain/changes.js';
import { withLabels, withoutLabels } from '../domain/labels.js';
import { type Address, isLiveRefund, type Refund, type RefundSend } from '../domain/model.js';
import { invalid } from '../domain/provider-objects.js';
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
import { checkStillOwner, isOldKey, type KeyedCall, sendDeadlineOf } from './services.js';

// A refund has no second phase. So it is recorded before it is sent, and is sent again only where that cannot make two.

const NOT_PAID = invalid('This payment has taken no money. To release an authorization, cancel it.');
const NOT_MADE = invalid('This refund was not made. To refund, send a new request with a new key.');

type RefundPlan = Plan<Outcome<Refund>>;

interface Run extends KeyedCall {
  readonly request: RefundRequest;
  /** Whether an earlier attempt's send may have reached the provider. */
  readonly isInDoubt: boolean;
}

export async function createRefund(call: KeyedCall, validated: Validated<RefundRequest>): Promise<RefundPlan> {
  const { attempt, address } = call;
  const stored = await readRefunded(call, address);
  if (!stored) return withoutWrites({ kind: 'notFound' });
  const own = refundIn(stored, address);
  const isInDoubt = attempt.mayHaveRun && (own ? own.status === 'unresolved' : isOldKey(attempt));
  // Before we refuse an amount: a refund in its way may have failed without our knowing.
  const seemsTooMuch =
    !own && validated.kind === 'valid' && stored.refunds.length > 0 && !fits(stored, validated.request);
  const known = isInDoubt || seemsTooMuch ? await recordRefundsOf(call, address) : stored;
  if (validated.kind === 'invalid') {
    // A release with looser validation may have sent what this one refuses.
    return refundIn(known, address) ? respond(address, withoutWrites(known)) : rejected(validated.rejection);
  }
  return resume({ ...call, request: validated.request, isInDoubt }, known);
}

/** Takes the next step that the record calls for. */
async function resume(run: Run, known: Refunded): Promise<RefundPlan> {
  const own = refundIn(known, run.address);
  if (!own) return reserve(run, known);
  return own.send ? send(run, known, own, own.send) : respond(run.address, withoutWrites(known));
}

const leftOf = ({ payment, refunds }: Refunded): number =>
  refunds.filter(isLiveRefund).reduce((left, { amount }) => left - amount, payment.amountCaptured);

const fits = (known: Refunded, { amount = 1 }: RefundRequest): boolean => amount <= leftOf(known);

/**
 * A large refund that failed may have been a resend, whose first send the provider can still finish. It would refuse
 * that beside another refund of the same amount, but not beside a smaller one.
 */
const holdsReference = (refund: Refund, againstAmount: number): boolean =>
  isLiveRefund(refund) ||
  (Boolean(refund.spentKeys) && 2 * refund.amount > refund.amountCaptured && againstAmount < refund.amount);

/** Records the refund as `unresolved`, which takes its reference and its amount. */
async function reserve(run: Run, known: Refunded): Promise<RefundPlan> {
  const { attempt, address, request, isInDoubt } = run;
  const { payment, refunds } = known;
  const restart = async () => resume(run, await rereadRefunded(run, address));
  if ((await refresh(run, payment)) !== payment) return restart();
  if (payment.status !== 'succeeded' || !payment.providerId) return rejected(NOT_PAID);
  const unitFault = faultOfUnit(request, payment.currency);
  if (unitFault) return rejected(invalid(unitFault));
  const amount = request.amount ?? leftOf(known);
  const holder = refunds.find((other) => other.reference === request.reference && holdsReference(other, amount));
  if (holder) return withoutWrites({ kind: 'referenceInUse', paymentId: payment.id, refundId: holder.id });
  if (!fits(known, request)) {
    const held = payment.unresolvedRefunds > 0 ? ', after the refunds that are still unresolved' : '';
    return rejected({ code: 'refund_exceeds_payment', detail: `amount: ${leftOf(known)} is left to refund${held}.` });
  }

  const refund = newRefund(payment, address.id, {
    amount,
    reason: request.reason ?? null,
    reference: request.reference ?? null,
    metadata: withoutLabels(metadataOf(run)),
    send: {
      paymentProviderId: payment.providerId,
      atMs: isInDoubt ? attempt.startedAtMs : Date.now(),
      // The provider knows best what is left, but not what an unresolved refund may yet take.
      amount: payment.unresolvedRefunds > 0 ? amount : request.amount,
    },
  });
  await checkStillOwner(attempt);
  const { result, writes } = planRefundChanges(run, known, [changeOf(refund, {})]);
  if (await tryWrites(run, writes)) return resume(run, result);
  await run.deadline.backOff(refunds.length);
  return restart();
}

const metadataOf = ({ deployment, address, request }: Run) =>
  withLabels(request.metadata, deployment.id, address, request.reference);

async function send(run: Run, known: Refunded, own: Refund, first: RefundSend): Promise<RefundPlan> {
  const { paymentProviderId, atMs, amount } = first;
  const { attempt, address, isInDoubt } = run;
  const { spentKeys = 0 } = own;
  const mayBeForgotten = spentKeys === 0 && isInDoubt && Date.now() >= atMs + RESEND_WINDOW_MS;
  if (mayBeForgotten) return resume(run, await spendKey(run, known, own));
  if (spentKeys > 0 && !cannotBeMadeTwice(known, amount)) throw cannotSay(own);

  const order = { paymentProviderId, amount, reason: own.reason ?? undefined, metadata: metadataOf(run) };
  const key = spentKeys === 0 ? own.id : `${own.id}-${spentKeys + 1}`;
  const sent = await (await run.provider()).refund(order, key, sendDeadlineOf(run));
  switch (sent.kind) {
    case 'done':
      return respond(address, await planRefund(run, known, sent.object));
    case 'rejected': {
      const { rejection, covers } = sent;
      const coversAllSends = spentKeys === 0 && (covers === 'key' || (covers === 'call' && !isInDoubt));
      if (!coversAllSends) return respond(address, withoutWrites(await recordRefundsOf(run, address)));
      const plan = planNotMade(run, known, own, rejection.providerCode ?? rejection.code);
      return respond(address, plan, rejection);
    }
    case 'failed': {
      if (sent.ran === 'no') attempt.markNoEffect();
      if (!sent.isKeySpent) throw sent.error;
      const latest = await spendKey(run, known, own);
      // If that was an earlier attempt's failure, played back, this attempt has yet to try.
      if (sent.ran === 'earlier') return resume(run, latest);
      throw sent.error;
    }
  }
}

/** Notes that the refund's present key can guard no further send. */
async function spendKey(run: Run, known: Refunded, own: Refund): Promise<Refunded> {
  const { result, writes } = planRefundChanges(run, known, [changeOf(own, { spentKeys: (own.spentKeys ?? 0) + 1 })]);
  return (await tryWrites(run, writes)) ? result : rereadRefunded(run, own);
}

/** Whether the provider would refuse a second one as more than is left, even if every other refund failed. */
const cannotBeMadeTwice = ({ payment }: Refunded, amount: number | undefined): boolean =>
  amount === undefined ? payment.amountRefunded === 0 : 2 * amount > payment.amountCaptured;

const cannotSay = ({ id }: Refund) =>
  new ProviderError('indeterminate', `The provider does not show ${id}, and may still make it.`);

function respond(address: Address, { result, writes, again }: Plan<Refunded>, rejection = NOT_MADE): RefundPlan {
  const record = refundIn(result, address);
  if (record?.status === 'unresolved') throw cannotSay(record);
  return {
    result: record?.providerId ? { kind: 'recorded', record } : { kind: 'rejected', rejection },
    writes,
    again: async () => respond(address, await again(), rejection),
  };
}
