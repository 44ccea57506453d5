import type { Context, SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { Deadline } from '../../../shared/deadline.js';
import { forEachAtMost } from '../../../shared/for-each-at-most.js';
import { IdempotencyError } from '../../core/errors.js';
import { between, checkOptions, FUNCTION } from '../../core/rules.js';

export interface SqsBatchOptions {
  /**
   * How many records, or FIFO groups, run at once.
   * @default 100, whose keys take four calls to DynamoDB at a time
   */
  readonly concurrency?: number;
  /** @default logs the message's id and the error */
  readonly onError?: (error: unknown, record: SQSRecord) => void;
}

const RULES = { concurrency: between(1, 10_000), onError: FUNCTION };

// A record that started later would probably be cut off, and its key would then stay in use.
const RECORD_RESERVE_MS = 500;
// Without a report, SQS delivers the whole batch again.
const REPORT_RESERVE_MS = 100;

/**
 * An SQS handler that reports the records that failed or did not finish in time, so that only those are delivered
 * again. Within a FIFO group, records run in order and none runs after one that failed.
 */
export function sqsBatch(
  processRecord: (record: SQSRecord, context: Context) => Promise<unknown>,
  options: SqsBatchOptions = {},
): (event: SQSEvent, context: Context) => Promise<SQSBatchResponse> {
  if (typeof processRecord !== 'function') throw new TypeError('sqsBatch(): the first argument must be a function.');
  checkOptions('sqsBatch()', options, RULES);
  const { concurrency = 100, onError = logFailure } = options;

  return async (event, context) => {
    if (!Array.isArray(event?.Records)) throw new TypeError('sqsBatch(): this is not an SQS event: it has no Records.');
    const deadline = Deadline.of(context);
    const lastStart = deadline.minus(RECORD_RESERVE_MS);
    const unfinished = new Set(event.Records);
    const pending = new Set(groupsOf(event.Records));

    // A group whose record finds its key in use stays pending in the first pass: a duplicate in this batch may hold it.
    const pass = (isFirst: boolean) =>
      forEachAtMost(concurrency, [...pending], async (group) => {
        for (const record of group.filter((each) => unfinished.has(each))) {
          if (lastStart.passed) return;
          try {
            await processRecord(record, context);
            unfinished.delete(record);
          } catch (error) {
            if (isFirst && isKeyInUse(error)) return;
            onError(error, record);
            break;
          }
        }
        pending.delete(group);
      });
    await deadline.minus(REPORT_RESERVE_MS).race(pass(true).then(() => pass(false)));

    if (pending.size > 0) {
      const error = new IdempotencyError('timed_out', { detail: 'The invocation ran out of time for this record.' });
      for (const record of [...pending].flat()) if (unfinished.has(record)) onError(error, record);
    }
    return { batchItemFailures: [...unfinished].map(({ messageId }) => ({ itemIdentifier: messageId })) };
  };
}

const codeOf = (error: unknown): unknown => Object(error).code;

const isKeyInUse = (error: unknown): boolean => codeOf(error) === 'idempotency_key_in_use';

/** Records that must run in order. Standard queues can have group ids too, but promise no order. */
function groupsOf(records: readonly SQSRecord[]): SQSRecord[][] {
  const groups = new Map<unknown, SQSRecord[]>();
  for (const record of records) {
    const groupId = record.eventSourceARN?.endsWith('.fifo') ? record.attributes.MessageGroupId : record;
    const group = groups.get(groupId);
    if (group) group.push(record);
    else groups.set(groupId, [record]);
  }
  return [...groups.values()];
}

function logFailure(error: unknown, { messageId }: SQSRecord): void {
  console.error(
    JSON.stringify({
      message: 'A record failed and will be delivered again.',
      messageId,
      code: codeOf(error),
      error: String(error),
    }),
  );
}
