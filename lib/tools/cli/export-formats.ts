import { stringify } from 'csv-stringify/sync';
import type { PaymentJson } from '../../api/contract/json-types.js';
import { stripeDecimalsOf, toMajorUnits } from '../../shared/currencies.js';
import { plain } from '../terminal.js';

/** A payment or a refund as the API shows it, or a movement. */
export type Exported = Pick<PaymentJson, 'id' | 'amount' | 'currency'> &
  Partial<Pick<PaymentJson, 'decline' | 'disputes' | 'metadata'>> & {
    readonly tenant?: string;
    readonly refundReference?: string | null;
  };

export interface Formatter {
  readonly start: string;
  entry(entry: Exported, index: number): string;
  readonly end: string;
}

const COLUMNS = {
  movements: [
    ...['id', 'at', 'type', 'currency', 'amount', 'reference', 'paymentId', 'refundId', 'refundReference'],
    ...['providerId', 'movedAt', 'tenant'],
  ],
  payments: [
    ...['id', 'createdAt', 'succeededAt', 'status', 'currency', 'amount', 'amountCaptured', 'amountRefunded'],
    ...['disputeStatus', 'amountDisputed', 'declineCode', 'reference', 'customer', 'description', 'metadata'],
    ...['providerId', 'tenant'],
  ],
  refunds: [
    ...['id', 'createdAt', 'paymentId', 'status', 'currency', 'amount', 'reason', 'failureReason'],
    ...['reference', 'providerId', 'tenant', 'refundReference', 'metadata'],
  ],
} as const;

export type ExportKind = keyof typeof COLUMNS;

export function formatterFor(
  kind: ExportKind,
  { format, isTerminal }: { format: 'csv' | 'json'; isTerminal: boolean },
): Formatter {
  if (format === 'json') {
    return {
      start: '[',
      entry: (entry, index) => `${index ? ',' : ''}\n${plain(JSON.stringify(entry))}`,
      end: '\n]\n',
    };
  }
  const options = { record_delimiter: 'windows', quoted_match: /[\r\n]/ } as const;
  const columns = COLUMNS[kind];
  function line(entry: Exported): string {
    const row: Record<string, unknown> = { ...entry, ...derivedColumnsOf(entry) };
    const cells = columns.map((column) => {
      const value = row[column] ?? '';
      // Amounts are in major units, because people add them up in a spreadsheet.
      if (typeof value === 'number') return toMajorUnits(value, stripeDecimalsOf(entry.currency));
      return asText(isTerminal ? plain(value) : String(value));
    });
    return stringify([cells], options);
  }
  // Without the byte order mark, Excel garbles every character outside ASCII.
  return { start: stringify([[...columns]], { ...options, bom: true }), entry: line, end: '' };
}

const derivedColumnsOf = ({ currency, decline, disputes = [], metadata = {} }: Exported) => ({
  currency: currency.toUpperCase(),
  disputeStatus: disputes.map(({ status }) => status).join(' '),
  amountDisputed: disputes.reduce((sum, { amount }) => sum + amount, 0),
  declineCode: decline?.code,
  metadata: Object.keys(metadata).length > 0 ? JSON.stringify(metadata) : '',
});

// Where the locale separates cells with semicolons, a spreadsheet also starts a cell after each of these characters,
// even between our quotes.
const BEFORE_FORMULA = /(?<=^|[;\t\r\n])(?=[\s"]*[-=+@－＝＋＠])/g;
// What a spreadsheet turns into a number, a date or a time, such as 000417, 12E3, 1-2 or MAR-1.
const MONTH = '(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t|(?:t?em|o)ber)?';
const VALUE = new RegExp(
  String.raw`^(?=.*\p{Nd})(?:[\p{Nd}\p{Sc}\s.,:/%()+-]|(?<=\d)e|[ap]m|${MONTH})+$|^true$|^false$`,
  'iu',
);
const SHOWN_UNCHANGED = /^[1-9]\d{0,10}$/;

/** An apostrophe makes a spreadsheet read what follows as text. */
function asText(text: string): string {
  const safe = text.replace(BEFORE_FORMULA, "'");
  return VALUE.test(safe) && !SHOWN_UNCHANGED.test(safe) ? `'${safe}` : safe;
}
