import { stripeDecimalsOf, toMajorUnits } from '../../shared/currencies.js';
import type { Difference, VerifyOptions } from '../operator/index.js';
import { type Command, EXIT, parse, usageError } from './command.js';
import { RANGE_HELP, RANGE_OPTIONS, rangeOf, STACK_HELP, STACK_OPTIONS } from './operator-options.js';
import { Progress } from './progress.js';
import { plain, printJson, printRows } from './terminal.js';

const OPTIONS = { ...RANGE_OPTIONS, ...STACK_OPTIONS, json: { type: 'boolean' }, repair: { type: 'boolean' } } as const;

const HEADINGS: Record<Difference['kind'], string> = {
  notRecorded: 'Not recorded',
  notAtProvider: 'Not at the provider',
  duplicate: 'Duplicate',
  changed: 'Different',
  otherPeriod: 'In another period',
};

// Sums of twelve-digit amounts can pass what a number holds exactly.
const newSums = () => ({ payments: 0, captured: 0n, refunds: 0, refunded: 0n, disputed: 0n });
type Totals = Map<string, Record<'here' | 'provider', ReturnType<typeof newSums>>>;

export const verify: Command = {
  help: `Usage: idempotent-payments verify --from <time> [--to <time>] [options]

Compares the rows of "export movements" with the provider's ledger. Prints every difference, and then both sides' totals
by currency. It closes no period.

${RANGE_HELP}
${STACK_HELP}
  --repair                Also record what only the provider has. It moves no money. Verify again afterwards.
  --json                  Print a line of JSON for each difference, and one for the totals.

Exit codes: 0 no difference; 1 a difference, or it failed; 2 bad usage.`,

  async run(parameters) {
    const { values } = parse(parameters, OPTIONS);
    if (values.from === undefined) throw usageError('--from is required. See --help.');
    const range = rangeOf(values);
    const operator = await import('../operator/index.js');
    const { services } = await operator.openDeployment(values);

    const progress = new Progress();
    const totals: Totals = new Map();
    let differences = 0;
    const options: VerifyOptions = {
      repair: values.repair,
      onMovement(side, { type, amount, currency }) {
        const sides = totals.get(currency) ?? { here: newSums(), provider: newSums() };
        totals.set(currency, sides);
        const sums = sides[side];
        if (type === 'capture') sums.payments++;
        if (type === 'refund') sums.refunds++;
        if (type.startsWith('capture')) sums.captured += BigInt(amount);
        else sums[type.startsWith('refund') ? 'refunded' : 'disputed'] -= BigInt(amount);
      },
      onDifference(difference) {
        if (difference.kind !== 'otherPeriod') differences++;
        progress.clear();
        if (values.json) printJson({ difference });
        else console.log(plain(lineOf(difference)));
      },
      onProgress: (text) => progress.update(text),
    };
    await operator.verify(services, range, options).finally(() => progress.clear());

    const rows = rowsOf(totals);
    if (values.json) printJson({ differences, totals: rows });
    else {
      const header = ['Currency', 'Source', 'Payments', 'Captured', 'Refunds', 'Refunded', 'Disputed', 'Net'];
      printRows([header, ...rows.map(Object.values)]);
      console.log(`Differences: ${differences}`);
    }
    return differences > 0 ? EXIT.failed : EXIT.ok;
  },
};

const lineOf = ({ kind, id, providerId, here, atProvider }: Difference): string =>
  `${HEADINGS[kind]}: ${id ? `${id} ` : ''}${providerId}. Here: ${here}. At the provider: ${atProvider}.`;

function rowsOf(totals: Totals) {
  const sorted = [...totals].sort(([a], [b]) => (a < b ? -1 : 1));
  return sorted.flatMap(([code, sides]) => {
    const major = (amount: bigint) => toMajorUnits(amount, stripeDecimalsOf(code));
    return Object.entries(sides).map(([source, { payments, captured, refunds, refunded, disputed }]) => ({
      currency: code.toUpperCase(),
      source,
      payments,
      captured: major(captured),
      refunds,
      refunded: major(refunded),
      disputed: major(disputed),
      net: major(captured - refunded - disputed),
    }));
  });
}
