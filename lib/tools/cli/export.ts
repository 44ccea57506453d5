import { createWriteStream, existsSync, lstatSync, statSync } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { dirname, extname } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { Argument, Option } from '@commander-js/extra-typings';
import type { DateRange } from '../../shared/date-range.js';
import { openDeployment, stackNameOf, type Target } from '../operator/deployment.js';
import { movementRows } from '../operator/movements.js';
import { viewOf } from '../operator/operations.js';
import { recordsIn } from '../operator/records.js';
import { clearProgress, showProgress } from '../terminal.js';
import { usageError } from './command.js';
import { type ApiOptions, connect } from './connection.js';
import { type Exported, type ExportKind, formatterFor } from './export-formats.js';
import { FROM, rangeOf, stackCommand, TO } from './operator-options.js';

const KIND = new Argument(
  '<kind>',
  'movements has a row for each time that money moved, and is for accounting. Unless it goes through the API, an export of a period that has ended closes it, so its rows never change. The others have each record as it is now, by when it was created.',
).choices(['movements', 'payments', 'refunds']);

export const command = stackCommand('export')
  .description('Write the movements, payments or refunds of all tenants as CSV or JSON, in no order.')
  .addArgument(KIND)
  .addOption(FROM)
  .addOption(TO)
  .option('--output <file>', 'Default: standard output.', checkedOutput)
  .option('--format <csv|json>', 'Default: csv, or json for a .json file. 19.99 in CSV is 1999 in JSON.')
  .addOption(
    new Option('--url <url>', 'Read your own tenant through the API (or set PAYMENTS_URL).').conflicts('stack'),
  )
  .addOption(new Option('--token <token>', 'A bearer token for --url (or set PAYMENTS_TOKEN).').conflicts('stack'))
  .action(async (kind, options) => {
    const { output, url, token } = options;
    const format = options.format?.toLowerCase() ?? (/\.json$/i.test(output ?? '') ? 'json' : 'csv');
    if (format !== 'csv' && format !== 'json') throw usageError('--format must be csv or json.');
    const range = rangeOf(options);
    // An option counts for more than a variable, and of the two variables the stack does.
    const usesApi = (url ?? token) !== undefined || (stackNameOf(options) === undefined && process.env.PAYMENTS_URL);
    const entries = usesApi ? fromApi(options, kind) : fromTable(options, kind, range);
    const formatter = formatterFor(kind, { format, isTerminal: !output && process.stdout.isTTY });

    let count = 0;
    async function* text(): AsyncGenerator<string> {
      // Nothing is written before the first read has succeeded.
      for await (const entry of entries) {
        yield (count === 0 ? formatter.start : '') + formatter.entry(entry, count);
        showProgress(`Exported so far: ${++count}`);
      }
      yield (count === 0 ? formatter.start : '') + formatter.end;
    }
    await (output ? writeWhole(output, text()) : pipeline(text, process.stdout, { end: false }));
    clearProgress();
    console.error(`The ${kind} of ${usesApi ? 'your tenant' : 'all tenants'} are exported: ${count} in all.`);
  });

function checkedOutput(file: string): string {
  if (extname(file).toLowerCase() === '.xlsx') throw usageError('--output cannot be an Excel workbook. Use .csv.');
  if (!existsSync(dirname(file))) throw usageError(`--output: the folder ${dirname(file)} does not exist.`);
  if (existsSync(file) && statSync(file).isDirectory()) throw usageError(`--output: ${file} is a folder. Name a file.`);
  return file;
}

/** A file gets its name only once it is whole, so that nobody books a month of which half is missing. */
async function writeWhole(file: string, text: AsyncIterable<string>): Promise<void> {
  // A link, a pipe or a device, such as /dev/stdout, must be written to and not replaced.
  if (lstatSync(file, { throwIfNoEntry: false })?.isFile() === false) return pipeline(text, createWriteStream(file));
  const partFile = `${file}.${process.pid}.part`;
  try {
    await pipeline(text, createWriteStream(partFile));
    await rename(partFile, file);
  } finally {
    await rm(partFile, { force: true });
  }
}

async function* fromApi(options: ApiOptions & { from?: string; to?: string }, kind: ExportKind) {
  const { client, signal } = await connect(options);
  const query = { createdFrom: options.from, createdTo: options.to, signal };
  if (kind === 'payments') return yield* client.listPayments(query);
  if (kind === 'movements') {
    console.error("The API closes no period. Until an operator's export does, a later export can have more rows.");
    return yield* client.listMovements(query);
  }
  // In every export, as in events, `reference` is the order's. The API's list of refunds does not have that.
  for await (const { reference, ...refund } of client.listAllRefunds(query)) {
    yield { ...refund, refundReference: reference };
  }
}

async function* fromTable(target: Target, kind: ExportKind, range: DateRange): AsyncGenerator<Exported> {
  const { services } = await openDeployment(target);
  if (kind === 'movements') return yield* movementRows(services, range);
  for await (const record of recordsIn(services, range)) {
    if (`${record.kind}s` !== kind) continue;
    const ofRefund = record.kind === 'refund' && {
      reference: record.paymentReference,
      refundReference: record.reference,
    };
    yield { ...viewOf(record), ...ofRefund, tenant: record.tenant };
  }
}
