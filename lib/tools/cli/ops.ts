import { Command } from '@commander-js/extra-typings';
import { METRIC_UNITS, type MetricName } from '../../api/contract/metrics.js';
import * as payments from '../../payments/index.js';
import { formatAmount } from '../../shared/currencies.js';
import { UserError } from '../../shared/user-error.js';
import * as decisions from '../operator/decide.js';
import { openDeployment, openStack, type Target } from '../operator/deployment.js';
import { type LogSearch, searchLogs } from '../operator/logs.js';
import { findOperation, operationView, unresolvedOperations, viewOf } from '../operator/operations.js';
import { Outbox } from '../operator/outbox.js';
import { republish } from '../operator/republish.js';
import { checkDeployment } from '../operator/status.js';
import { printJson, printRows } from '../terminal.js';
import { EXIT, JSON_OPTION, usageError } from './command.js';
import { FROM, rangeOf, stackCommand, TO } from './operator-options.js';
import { movedRows } from './rows.js';

const HOUR_MS = 3600_000;

type Options = Target & { readonly json?: boolean };

export const command = new Command('ops').description(
  'Find out what is behind an alarm, and resolve it, across all tenants. See docs/guides/on-call.md.',
);

function task(name: string, description: string, ifNoStack?: string) {
  const added = stackCommand(name, ifNoStack).description(description).addOption(JSON_OPTION);
  command.addCommand(added);
  return added;
}

task('status', "Check the provider's key, the reconciler and the delivery of events.").action(async (options) => {
  const checks = await checkDeployment(await openDeployment(options));
  const rows = checks.map(({ name, isHealthy, detail }) => [isHealthy ? 'ok' : 'PROBLEM', name, detail]);
  print(options, { checks }, rows);
  if (!checks.every(({ isHealthy }) => isHealthy)) process.exitCode = EXIT.failed;
});

task('unresolved', 'List the payments and refunds whose outcome is not known.').action(async (options) => {
  const data = (await unresolvedOperations(await openDeployment(options))).map(operationView);
  print(options, { data }, tableOf(data.map(fieldsOf), 'Nothing is unresolved.'));
});

task('inspect', 'Show all that is known of a payment or a refund.')
  .argument('<id>', 'Its id, or the operationId of a log line.', idOf)
  .action(async (id, options) => {
    const view = operationView(await findOperation(await openDeployment(options), id));
    const moved = view.record && 'disputes' in view.record ? movedRows(view.record) : [];
    print(options, view, [...Object.entries(fieldsOf(view)), ...moved]);
  });

task('cancel', 'Make sure that a payment can never take money.')
  .argument('<id>', "The payment's id.", idOf)
  .action((id, options) => {
    if (!payments.PAYMENT_ID.test(id))
      throw usageError('Only a payment can be canceled. For a refund, use ops decide.');
    return end(id, options, decisions.cancel);
  });

task('decide', 'End an unresolved refund, or a payment of an earlier release, that the provider cannot explain.')
  .argument('<id>', 'Its id.', idOf)
  .option('--not-made', "The provider's support has confirmed that it did not make it, and will not.")
  .option('--made <provider id>', 'It is this refund or payment at the provider.', (text) => text.trim())
  .action((id, options) => {
    if (options.notMade ? options.made !== undefined : !options.made) {
      throw usageError("Give either --not-made, or --made with the provider's id.");
    }
    return end(id, options, (services, record) => decisions.decide(services, record, options.made));
  });

task('logs', 'Count the matching log lines by cause. Default: the last hour.', 'Required.')
  .argument('<what>', 'A metric, an id, or "errors".', searchOf)
  .addOption(FROM)
  .addOption(TO)
  .action(async (search, options) => {
    const asked = rangeOf(options);
    const usualFromMs = 'id' in search ? payments.createdAtMsOf(search.id) : Math.min(asked.toMs, Date.now()) - HOUR_MS;
    const fromMs = options.from ? asked.fromMs : usualFromMs;
    const toMs = Math.min(asked.toMs, Date.now() + payments.CLOCK_SKEW_MS);
    const data = await searchLogs((await openStack(options)).stack, search, { fromMs, toMs });
    const rows = data.map(({ count, latestAtMs, latest }) => ({
      Lines: count,
      Latest: new Date(latestAtMs).toISOString(),
      Function: latest.function ?? latest.route,
      Tenant: latest.tenant,
      Status: latest.status,
      'Latest id': latest.paymentId ?? latest.id ?? latest.providerId ?? latest.operationId,
      // The access log has a dash for what is missing.
      Error: [latest.integrationError, latest.error].find((text) => text && text !== '-'),
    }));
    print(options, { data }, tableOf(rows, `No line matches since ${new Date(fromMs).toISOString()}.`));
  });

task('republish', "Publish the dead-letter queue's events again, and with --from all that changed since.", 'Required.')
  .addOption(FROM)
  .addOption(TO)
  .option('--start-pipe', 'Start the pipe first, if it has stopped.')
  .action(async (options) => {
    const range = rangeOf(options);
    if (options.to && !options.from) throw usageError('--to needs --from.');
    const { stack, services } = await openStack(options);
    const outbox = await Outbox.open(stack);
    const startsPipe = Boolean(options.startPipe) && outbox.pipe.CurrentState !== 'RUNNING';
    if (startsPipe) await outbox.startPipe();
    const result = await republish(outbox, services, options.from ? range : undefined);
    print(options, { startsPipe, ...result }, [
      ['Pipe', startsPipe ? 'starting' : outbox.pipe.CurrentState],
      ['Events read from the stream', result.fromStream],
      ['Events made from records', result.fromRecords],
      ['Dead letters deleted', result.deleted],
      ['Unreadable messages, left in the queue', result.unreadable.join(' ') || 0],
    ]);
    if (result.unreadable.length > 0) process.exitCode = EXIT.failed;
  });

function print({ json }: Options, value: object, rows: readonly (readonly unknown[])[]): void {
  if (json) printJson(value);
  else printRows(rows.map((row) => row.map((cell) => cell ?? '-')));
}

const tableOf = (rows: readonly object[], ifEmpty: string) =>
  rows[0] ? [Object.keys(rows[0]), ...rows.map(Object.values)] : [[ifEmpty]];

const fieldsOf = (view: ReturnType<typeof operationView>) => ({
  Id: view.id,
  Started: view.startedAt,
  Status: view.record?.status ?? 'old key',
  Amount: view.record && formatAmount(view.record.amount, view.record.currency),
  Payment: view.paymentId,
  'Provider id': view.record?.providerId,
  Tenant: view.tenant,
  Reference: view.reference,
});

async function end(id: string, options: Options & { made?: string }, action: typeof decisions.cancel): Promise<void> {
  const deployment = await openDeployment(options);
  const operation = await findOperation(deployment, id);
  if (!operation.record) {
    throw new UserError(
      `${id} has only a key from an earlier release, which does not say what was asked for. Ask the caller to send the same request again. That settles it, or gives it a record that you can end.`,
    );
  }
  const record = await action(deployment.services, operation.record).catch((error) => {
    if (!payments.isProviderError(error)) throw error;
    throw new UserError(`${id} may still move money, so do not repeat it yet. ${error.message}`, EXIT.outcomeUnknown);
  });
  const { status, providerId } = record;
  const hasEnded = status === 'canceled' || status === 'failed';
  const meaning = hasEnded ? 'It can be sent again with a new key.' : `The provider has it as ${providerId}.`;
  print(options, { id, status, record: viewOf(record) }, [[`${id} is ${status}. ${meaning}`]]);
  if (!hasEnded && !options.made) process.exitCode = EXIT.failed;
}

/** Also takes the `operationId` of a payment, as log lines have it. */
function idOf(typed: string): string {
  const text = typed.trim().toLowerCase();
  const id = /^[\da-f-]{36}$/.test(text) ? payments.paymentIdOf(text) : text;
  if (payments.PAYMENT_ID.test(id) || payments.REFUND_ID.test(id)) return id;
  throw usageError(
    `"${typed}" is not one of our ids. They are pay_ or re_ with 32 hex digits. To find a payment's id, use GET /payments?reference= or ?providerId=.`,
  );
}

function searchOf(what: string): LogSearch {
  if (/[_-]/.test(what)) return { id: idOf(what) };
  if (what.toLowerCase() === 'errors') return { errors: true };
  const metrics = Object.keys(METRIC_UNITS) as MetricName[];
  const metric = metrics.find((name) => name.toLowerCase() === what.toLowerCase());
  if (!metric) throw usageError(`"${what}" is not "errors", an id or a metric. The metrics are ${metrics.join(', ')}.`);
  return { metric };
}
