import { METRIC_UNITS, type MetricName } from '../../api/contract/metrics.js';
import {
  CLOCK_SKEW_MS,
  createdAtMsOf,
  isProviderError,
  type MoneyRecord,
  PAYMENT_ID,
  paymentIdOf,
  REFUND_ID,
  type Services,
} from '../../payments/index.js';
import { formatAmount } from '../../shared/currencies.js';
import { UserError } from '../../shared/user-error.js';
import * as operator from '../operator/index.js';
import { EXIT, parse, usageError } from './command.js';
import { RANGE_OPTIONS, rangeOf, STACK_OPTIONS } from './operator-options.js';
import { printJson, printRows } from './terminal.js';

const COMMON = { ...STACK_OPTIONS, json: { type: 'boolean' } } as const;
const HOUR_MS = 3600_000;

type Values = operator.Target & { readonly json?: boolean };

function print({ json }: Values, value: object, rows: readonly (readonly unknown[])[]): void {
  if (json) printJson(value);
  else printRows(rows.map((row) => row.map((cell) => cell ?? '-')));
}

export async function status(parameters: string[]): Promise<number> {
  const { values } = parse(parameters, COMMON);
  const checks = await operator.checkDeployment(await operator.openDeployment(values));
  const rows = checks.map(({ name, isHealthy, detail }) => [isHealthy ? 'ok' : 'PROBLEM', name, detail]);
  print(values, { checks }, rows);
  return checks.every(({ isHealthy }) => isHealthy) ? EXIT.ok : EXIT.failed;
}

type View = ReturnType<typeof operator.operationView>;

const fieldsOf = ({ id, startedAt, amount, currency, tenant, reference, paymentId, record }: View) => ({
  Id: id,
  Started: startedAt,
  Status: record?.status ?? 'old key',
  Amount: amount && currency && formatAmount(amount, currency),
  Payment: paymentId,
  'Provider id': record?.providerId,
  Tenant: tenant,
  Reference: reference,
});

export async function unresolved(parameters: string[]): Promise<number> {
  const { values } = parse(parameters, COMMON);
  const data = (await operator.unresolvedOperations(await operator.openDeployment(values))).map(operator.operationView);
  const rows = data.map(fieldsOf);
  print(values, { data }, rows[0] ? [Object.keys(rows[0]), ...rows.map(Object.values)] : [['Nothing is unresolved.']]);
  return EXIT.ok;
}

export async function inspect(parameters: string[]): Promise<number> {
  const { values, argument } = parse(parameters, COMMON, 'id');
  const view = operator.operationView((await find(idOf(argument), values)).operation);
  print(values, view, Object.entries(fieldsOf(view)));
  return EXIT.ok;
}

export function cancel(parameters: string[]): Promise<number> {
  const { values, argument } = parse(parameters, COMMON, 'id');
  const id = idOf(argument);
  if (!PAYMENT_ID.test(id)) throw usageError('Only a payment can be canceled. To end a refund, use ops decide.');
  return end(id, values, operator.cancel);
}

export function decide(parameters: string[]): Promise<number> {
  const options = { ...COMMON, made: { type: 'string' }, 'not-made': { type: 'boolean' } } as const;
  const { values, argument } = parse(parameters, options, 'id');
  const providerId = values.made?.trim();
  if (values['not-made'] ? providerId !== undefined : !providerId) {
    throw usageError("Give either --not-made, or --made with the provider's id.");
  }
  return end(idOf(argument), values, (services, record) => operator.decide(services, record, providerId));
}

async function end(
  id: string,
  values: Values & { readonly made?: string },
  action: (services: Services, record: MoneyRecord) => Promise<MoneyRecord>,
): Promise<number> {
  const { deployment, operation } = await find(id, values);
  if (!operation.record) {
    throw new UserError(
      `${id} has only a key from an earlier release, which does not say what was asked for. Ask the caller to send the same request again. That settles it, or gives it a record that you can end.`,
    );
  }
  const record = await action(deployment.services, operation.record).catch((error) => {
    if (!isProviderError(error)) throw error;
    throw new UserError(`${id} may still move money, so do not repeat it yet. ${error.message}`, EXIT.outcomeUnknown);
  });
  const { status, providerId } = record;
  const hasEnded = status === 'canceled' || status === 'failed';
  const meaning = hasEnded ? 'It can be sent again with a new key.' : `The provider has it as ${providerId}.`;
  print(values, { id, status, record: operator.viewOf(record) }, [[`${id} is ${status}. ${meaning}`]]);
  return hasEnded || values.made ? EXIT.ok : EXIT.failed;
}

export async function logs(parameters: string[]): Promise<number> {
  const { values, argument } = parse(parameters, { ...COMMON, ...RANGE_OPTIONS }, 'metric, id or "errors"');
  const search = searchOf(argument);
  const { fromMs, toMs } = rangeOf(values);
  const untilMs = Math.min(toMs, Date.now() + CLOCK_SKEW_MS);
  const usualFromMs = search.kind === 'operation' ? createdAtMsOf(search.id) : Math.min(toMs, Date.now()) - HOUR_MS;
  const range = { fromMs: values.from ? fromMs : usualFromMs, toMs: untilMs };
  const data = await operator.searchLogs(operator.stackOf(await operator.openDeployment(values)), search, range);
  const header = ['Lines', 'Latest', 'Function', 'Tenant', 'Status', 'Latest id', 'Error'];
  const rows = data.map(({ count, latestAtMs, latest }) => [
    count,
    new Date(latestAtMs).toISOString(),
    latest.function ?? latest.route,
    latest.tenant,
    latest.status,
    latest.paymentId ?? latest.id ?? latest.providerId ?? latest.operationId,
    // The access log has a dash for what is missing.
    [latest.integrationError, latest.error].find((text) => text && text !== '-'),
  ]);
  const none = `No line matches since ${new Date(range.fromMs).toISOString()}.`;
  print(values, { data }, data.length > 0 ? [header, ...rows] : [[none]]);
  return EXIT.ok;
}

export async function republish(parameters: string[]): Promise<number> {
  const { values } = parse(parameters, { ...COMMON, ...RANGE_OPTIONS, 'start-pipe': { type: 'boolean' } });
  const range = rangeOf(values);
  if (values.to && !values.from) throw usageError('--to needs --from.');
  const deployment = await operator.openDeployment(values);
  const outbox = await operator.Outbox.open(operator.stackOf(deployment));
  const startsPipe = Boolean(values['start-pipe']) && outbox.pipe.state !== 'RUNNING';
  if (startsPipe) await outbox.startPipe();
  const result = await operator.republish(outbox, deployment.services, values.from ? range : undefined);
  print(values, { startsPipe, ...result }, [
    ['Pipe', startsPipe ? 'starting' : outbox.pipe.state],
    ['Events read from the stream', result.fromStream],
    ['Events made from records', result.fromRecords],
    ['Dead letters deleted', result.deleted],
    ['Unreadable messages, left in the queue', result.unreadable.join(' ') || 0],
  ]);
  return result.unreadable.length > 0 ? EXIT.failed : EXIT.ok;
}

async function find(id: string, values: Values) {
  const deployment = await operator.openDeployment(values);
  const operation = await operator.findOperation(deployment, id);
  if (!operation) throw new UserError(`${id} has no record in this deployment.`);
  return { deployment, operation };
}

/** Also takes the `operationId` of a payment, as log lines have it. */
function idOf(typed: string): string {
  const text = typed.trim().toLowerCase();
  const id = /^[\da-f-]{36}$/.test(text) ? paymentIdOf(text) : text;
  if (PAYMENT_ID.test(id) || REFUND_ID.test(id)) return id;
  throw usageError(
    `"${typed}" is not one of our ids. They are pay_ or re_ with 32 hex digits. To find a payment's id, use GET /payments?reference= or ?providerId=.`,
  );
}

function searchOf(what: string): operator.LogSearch {
  if (/[_-]/.test(what)) return { kind: 'operation', id: idOf(what) };
  if (what.toLowerCase() === 'errors') return { kind: 'errors' };
  const metrics = Object.keys(METRIC_UNITS) as MetricName[];
  const metric = metrics.find((name) => name.toLowerCase() === what.toLowerCase());
  if (!metric) throw usageError(`"${what}" is not "errors", an id or a metric. The metrics are ${metrics.join(', ')}.`);
  return { kind: 'metric', metric };
}
