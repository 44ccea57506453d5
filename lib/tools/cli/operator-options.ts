import { Command, Option } from '@commander-js/extra-typings';
import { type DateRange, readDateRange } from '../../shared/date-range.js';
import { usageError } from './command.js';

export const stackCommand = (name: string, ifAbsent = "Default: the local runner's data.") =>
  new Command(name)
    .option('--stack <name>', `The CloudFormation stack (or set PAYMENTS_STACK). ${ifAbsent}`)
    .option('--region <region>', 'Default: that of your AWS profile.');

export const FROM = new Option(
  '--from <time>',
  'A day or a month in UTC (2027-01-31, 2027-01), or a moment (2027-01-31T09:30+01:00).',
);
export const TO = new Option('--to <time>', 'The same. A day or a month is included, and a moment is not.');

export function rangeOf({ from, to }: { readonly from?: string; readonly to?: string }): DateRange {
  // A shell variable that was never set must not stand for all time.
  if (from?.trim() === '' || to?.trim() === '') throw usageError('--from and --to must not be empty.');
  const reading = readDateRange({ name: '--from', text: from }, { name: '--to', text: to });
  if ('detail' in reading) throw usageError(reading.detail);
  return reading.range;
}
