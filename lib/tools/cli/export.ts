import { existsSync, statSync } from 'node:fs';
import { dirname, extname } from 'node:path';
import type { DateRange } from '../../shared/date-range.js';
import type { Target } from '../operator/deployment.js';
import { type Command, EXIT, parse, usageError } from './command.js';
import { connect } from './connection.js';
import type { Exported, ExportKind } from './export-formats.js';
import { RANGE_HELP, RANGE_OPTIONS, rangeOf, STACK_HELP, STACK_OPTIONS } from './operator-options.js';
import { Progress } from './progress.js';

const OPTIONS = {
  ...RANGE_OPTIONS,
  ...STACK_OPTIONS,
  format: { type: 'string' },
  output: { type: 'string' },
  url: { type: 'string' },
  token: { type: 'string' },
} as const;

const KINDS = ['movements', 'payments', 'refunds'] as const;

export const exportRecords: Command = {
  help: `Usage: idempotent-payments export <movements|payments|refunds> [options]

Exports all tenants, in no order. Progress goes to standard error.

  movements               One row each time that money moved, by when it moved. Use this for accounting.
                          An export of a period that has ended closes it: its rows never change again.
  payments, refunds       Each one as it is now, by when it was created.

${RANGE_HELP}
  --output <file>         Default: standard output.
  --format <csv|json>     Default: json for a .json file, and otherwise csv. Amounts are 19.99 in CSV, 1999 in JSON.
${STACK_HELP}
  --url <url>             Read payments or refunds through the API (or set PAYMENTS_URL): only your own tenant.
  --token <token>         A bearer token for --url (or set PAYMENTS_TOKEN).

Exit codes: 0 complete; 1 failed; 2 bad usage.`,

  async run(parameters) {
    const { values, argument } = parse(parameters, OPTIONS, 'of movements, payments and refunds');
    const kind = KINDS.find((each) => each === argument);
    if (!kind) throw usageError('Say what to export: movements, payments or refunds.');
    const format = formatOf(values);
    const folder = dirname(values.output ?? '');
    if (!existsSync(folder)) throw usageError(`--output: the folder ${folder} does not exist.`);
    if (values.output && statSync(values.output, { throwIfNoEntry: false })?.isDirectory()) {
      throw usageError(`--output: ${values.output} is a folder. Name a file.`);
    }
    const usesApi = isThroughApi(values, kind);
    const range = rangeOf(values);

    const [{ writeExport }, { formatterFor }] = await Promise.all([
      import('./export-file.js'),
      import('./export-formats.js'),
    ]);
    const progress = new Progress();
    const entries = usesApi ? fromApi(values, kind) : fromTable(values, kind, range, progress);
    const formatter = formatterFor(kind, { format, isTerminal: !values.output && process.stdout.isTTY });
    const count = await writeExport(entries, formatter, values.output, progress);
    console.error(`The ${kind} of ${usesApi ? 'your tenant' : 'all tenants'} are exported: ${count} in all.`);
    return EXIT.ok;
  },
};

function formatOf({ format, output = '' }: { format?: string; output?: string }): 'csv' | 'json' {
  const extension = extname(output).toLowerCase();
  if (extension === '.xlsx') throw usageError('--output cannot be an Excel workbook. Use .csv, which Excel opens.');
  const name = format?.toLowerCase() ?? (extension === '.json' ? 'json' : 'csv');
  if (name !== 'csv' && name !== 'json') throw usageError('--format must be csv or json.');
  return name;
}

/** An option counts for more than a variable, and of the two variables the stack does. */
function isThroughApi({ url, token, stack }: Target & { url?: string; token?: string }, kind: ExportKind): boolean {
  const hasApiOption = url !== undefined || token !== undefined;
  if (hasApiOption && stack !== undefined) throw usageError('Give either --stack or --url and --token.');
  const { PAYMENTS_STACK, PAYMENTS_URL } = process.env;
  const usesApi = hasApiOption || ((stack ?? PAYMENTS_STACK) === undefined && Boolean(PAYMENTS_URL));
  if (usesApi && kind === 'movements') {
    throw usageError(
      'The API has no list of movements. Pass --stack, or leave out --url and PAYMENTS_URL for local data.',
    );
  }
  return usesApi;
}

async function* fromApi(
  values: Parameters<typeof connect>[0] & { from?: string; to?: string },
  kind: ExportKind,
): AsyncGenerator<Exported> {
  const { client, signal } = await connect(values);
  const query = { createdFrom: values.from, createdTo: values.to, signal };
  if (kind === 'payments') return yield* client.listPayments(query);
  // In every export, as in events, `reference` is the order's. The API's list of refunds does not have that.
  for await (const { reference, ...refund } of client.listAllRefunds(query))
    yield { ...refund, refundReference: reference };
}

async function* fromTable(
  target: Target,
  kind: ExportKind,
  range: DateRange,
  progress: Progress,
): AsyncGenerator<Exported> {
  const { movementRows, openDeployment, recordsIn, viewOf } = await import('../operator/index.js');
  const { services } = await openDeployment(target);
  if (kind === 'movements') return yield* movementRows(services, range, (text) => progress.update(text));
  for await (const record of recordsIn(services, range)) {
    if (`${record.kind}s` !== kind) continue;
    const references = record.kind === 'refund' && {
      reference: record.paymentReference,
      refundReference: record.reference,
    };
    yield { ...viewOf(record), ...references, tenant: record.tenant };
  }
}
