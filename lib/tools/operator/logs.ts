import { CloudWatchLogsClient, paginateFilterLogEvents } from '@aws-sdk/client-cloudwatch-logs';
import type { MetricName } from '../../api/contract/metrics.js';
import type { DateRange } from '../../shared/date-range.js';
import type { Stack } from './stack.js';

export type LogSearch = { readonly metric: MetricName } | { readonly id: string } | { readonly errors: true };

export type LogEntry = Readonly<Record<string, unknown>>;

/** Log lines that differ only in what belongs to one request. */
export interface LogSummary {
  count: number;
  latestAtMs: number;
  latest: LogEntry;
}

// A function that times out, runs out of memory or cannot load writes no line itself. Lambda reports it.
const CRASH_STATUSES = ['timeout', 'error', 'failure'];
const CRASH_REPORTS = CRASH_STATUSES.map((status) => `$.record.status = "${status}"`).join(' || ');
const TEXT_CRASH_REPORTS = CRASH_STATUSES.map((status) => `?"Status: ${status}"`).join(' ');

function patternsOf(search: LogSearch, { logsAreText }: Stack): string[] {
  if ('metric' in search) return [`{ $.${search.metric} > 0 }`];
  if ('id' in search) {
    // A payment's or a refund's id is its operation's id without the dashes.
    const operationId = search.id.replace(/^\w+_(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
    return [`{ $.operationId = "${operationId}" || $.id = "${search.id}" || $.providerId = "${search.id}" }`];
  }
  // The gateway's access log has no level, and its status is a string. It alone shows throttling.
  const errors = `{ $.level = "error" || $.level = "ERROR" || $.status = "5*" || ${CRASH_REPORTS} }`;
  return logsAreText ? [errors, TEXT_CRASH_REPORTS] : [errors];
}

/** The matching lines of all of the deployment's logs, grouped by cause, with the most frequent first. */
export async function searchLogs(stack: Stack, search: LogSearch, range: DateRange): Promise<LogSummary[]> {
  const summaries = new Map<string, LogSummary>();
  for await (const { entry, timestamp } of linesOf(stack, patternsOf(search, stack), range)) {
    const cause = causeOf(entry);
    const summary = summaries.get(cause) ?? { count: 0, latestAtMs: 0, latest: entry };
    summary.count++;
    if (timestamp >= summary.latestAtMs) Object.assign(summary, { latestAtMs: timestamp, latest: entry });
    summaries.set(cause, summary);
  }
  return [...summaries.values()].sort((a, b) => b.count - a.count);
}

async function* linesOf({ logGroups }: Stack, patterns: readonly string[], { fromMs, toMs }: DateRange) {
  const client = new CloudWatchLogsClient();
  for (const [source, logGroupName] of Object.entries(logGroups)) {
    for (const filterPattern of patterns) {
      const query = { logGroupName, filterPattern, startTime: fromMs, endTime: toMs - 1 };
      for await (const { events = [] } of paginateFilterLogEvents({ client }, query)) {
        yield* events.map(({ message = '', timestamp = 0 }) => ({ entry: entryOf(source, message), timestamp }));
      }
    }
  }
}

/** Gives the lines that Lambda writes the fields of our own. */
function entryOf(source: string, line: string): LogEntry {
  const fromLambda = (error: string) => ({ function: source, error: error.replace(/\s+/g, ' ').trim() });
  if (!line.startsWith('{')) return fromLambda(line.replace(/^.*Status:/s, ''));
  const entry = JSON.parse(line);
  const { record, level, message } = entry;
  // Lambda reports one failure in several lines. Their types keep each one's count true.
  if (record) return { ...entry, ...fromLambda(`${record.status} ${record.errorType ?? ''} (${entry.type})`) };
  return level === 'ERROR' ? { ...entry, ...fromLambda(String(message?.errorMessage ?? message)) } : entry;
}

// Each error from Stripe names its own request, which would put it in a group of its own.
const causeOf = ({ function: name, route, tenant, status, providerId, error, integrationError }: LogEntry): string =>
  JSON.stringify([name, route, tenant, status, providerId, error, integrationError]).replace(/\breq_\w+/g, '');
