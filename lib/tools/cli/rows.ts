import type { Payment, Refund } from '../../client/index.js';
import { formatAmount } from '../../shared/currencies.js';

export function paymentRows(payment: Payment): string[][] {
  const { id, reference, status, amount, amountCaptured, amountRefunded, currency, nextAction, disputes } = payment;
  const inCurrency = (minorUnits: number) => formatAmount(minorUnits, currency);
  // A response that an earlier version stored has no `disputes` or `amountCaptured`, and is replayed as it is.
  const rows = [
    ['Payment', id],
    ['Reference', reference],
    ['Status', status],
    ['Amount', `${inCurrency(amount)}${payment.livemode ? '' : ' (no real money)'}`],
    ['Captured', amountCaptured > 0 && amountCaptured !== amount && inCurrency(amountCaptured)],
    ['Refunded', amountRefunded > 0 && inCurrency(amountRefunded)],
    ['Redirect to', nextAction?.redirectUrl],
    ...(disputes ?? []).map((dispute) => ['Dispute', `${dispute.status}, ${inCurrency(dispute.amount)}`]),
  ];
  return rows.filter((row): row is string[] => typeof row[1] === 'string');
}

export const refundRows = ({ id, status, amount, currency, reference }: Refund): string[][] => [
  ['Refund', `${id}, ${status}, ${formatAmount(amount, currency)}`],
  ...(reference ? [['Refund reference', reference]] : []),
];
