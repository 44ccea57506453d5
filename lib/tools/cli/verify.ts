import { openDeployment } from '../operator/deployment.js';
import { Totals } from '../operator/totals.js';
import { type Difference, differencesIn } from '../operator/verify.js';
import { plain, printJson, printRows } from '../terminal.js';
import { EXIT, usageError } from './command.js';
import { FROM, rangeOf, stackCommand, TO } from './operator-options.js';

const HEADINGS: Record<Difference['kind'], string> = {
  notRecorded: 'Not recorded',
  notAtProvider: 'Not at the provider',
  duplicate: 'Duplicate',
  changed: 'Different',
  otherPeriod: 'In another period',
};
const COLUMNS = ['Currency', 'Source', 'Payments', 'Captured', 'Refunds', 'Refunded', 'Disputed', 'Net'];

export const command = stackCommand('verify')
  .description(`Compare the rows of "export movements" with the provider's ledger. It closes no period.`)
  .addOption(FROM)
  .addOption(TO)
  .option('--repair', 'Also record what only the provider has. It moves no money. Verify again afterwards.')
  .option('--json', 'Print a line of JSON for each difference, and one for the totals.')
  .action(async (options) => {
    if (options.from === undefined) throw usageError('--from is required.');
    const range = rangeOf(options);
    const { services } = await openDeployment(options);
    const totals = new Totals();
    let differences = 0;
    for await (const difference of differencesIn(services, range, totals, options)) {
      if (difference.kind !== 'otherPeriod') differences++;
      if (options.json) printJson({ difference });
      else console.log(plain(lineOf(difference)));
    }
    if (differences > 0) process.exitCode = EXIT.failed;
    if (options.json) return printJson({ differences, totals: totals.rows() });
    printRows([COLUMNS, ...totals.rows().map(Object.values)]);
    console.log(`Differences: ${differences}`);
  });

const lineOf = ({ kind, id, providerId, here, atProvider }: Difference): string =>
  `${HEADINGS[kind]}: ${id ? `${id} ` : ''}${providerId}. Here: ${here}. At the provider: ${atProvider}.`;
