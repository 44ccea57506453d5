import type { Payment, Refund } from '../../client/index.js';
import { formatAmount } from '../../shared/currencies.js';

const withValues = (rows: unknown[][]) => rows.filter((row): row is string[] => typeof row[1] === 'string');

export const paymentRows = (payment: Payment): string[][] =>
  withValues([
    ['Payment', payment.id],
    ['Reference', payment.reference],
    ['Status', payment.status],
    ['Amount', `${formatAmount(payment.amount, payment.currency)}${payment.livemode ? '' : ' (no real money)'}`],
    ...movedRows(payment),
    ['Redirect to', payment.nextAction?.redirectUrl],
  ]);

/** A response that an earlier version stored has no `disputes` or `amountCaptured`, and is replayed as it is. */
export const movedRows = ({ amount, amountCaptured, amountRefunded, currency, disputes = [] }: Payment) =>
  withValues([
    ['Captured', amountCaptured > 0 && amountCaptured !== amount && formatAmount(amountCaptured, currency)],
    ['Refunded', amountRefunded > 0 && formatAmount(amountRefunded, currency)],
    ...disputes.map((dispute) => ['Dispute', `${dispute.status}, ${formatAmount(dispute.amount, currency)}`]),
  ]);

export const refundRows = ({ id, status, amount, currency, reference }: Refund): string[][] => [
  ['Refund', `${id}, ${status}, ${formatAmount(amount, currency)}`],
  ...(reference ? [['Refund reference', reference]] : []),
];
