import type { DynamoDBStreamsClient } from '@aws-sdk/client-dynamodb-streams';
import * as v from 'valibot';
import { eventOfItem, type PaymentEvent } from '../../payments/index.js';
import { pagesOfShard } from '../local/table-stream.js';

const sequenceNumber = v.pipe(v.string(), v.digits());
const timeMs = v.pipe(v.string(), v.transform(Date.parse), v.finite());

const deadLetterSchema = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    DDBStreamBatchInfo: v.object({
      streamArn: v.string(),
      shardId: v.string(),
      startSequenceNumber: sequenceNumber,
      endSequenceNumber: sequenceNumber,
      approximateArrivalOfFirstRecord: timeMs,
      approximateArrivalOfLastRecord: timeMs,
    }),
  }),
);

/** What a dead letter holds in place of events: the part of the table's stream that the pipe gave up on. */
export type StreamBatch = v.InferOutput<typeof deadLetterSchema>['DDBStreamBatchInfo'];

export function streamBatchOf(body: unknown): StreamBatch | undefined {
  const result = v.safeParse(deadLetterSchema, body);
  return result.success ? result.output.DDBStreamBatchInfo : undefined;
}

const EXPIRED = new Set(['TrimmedDataAccessException', 'ResourceNotFoundException']);
const MAX_EMPTY_PAGES = 100;

/** The batch's events exactly as the pipe would have made them, or nothing if the stream no longer has them all. */
export async function readStreamEvents(client: DynamoDBStreamsClient, batch: StreamBatch) {
  const events: PaymentEvent[] = [];
  const last = BigInt(batch.endSequenceNumber);
  const pages = pagesOfShard(client, {
    StreamArn: batch.streamArn,
    ShardId: batch.shardId,
    ShardIteratorType: 'AT_SEQUENCE_NUMBER',
    SequenceNumber: batch.startSequenceNumber,
  });
  let emptyPages = 0;
  try {
    for await (const page of pages) {
      for (const { sequenceNumber, item } of page) {
        if (sequenceNumber <= last && item.event) events.push(eventOfItem(item));
        if (sequenceNumber >= last) return events;
      }
      emptyPages = page.length > 0 ? 0 : emptyPages + 1;
      if (emptyPages === MAX_EMPTY_PAGES) break;
    }
  } catch (error) {
    if (!(error instanceof Error && EXPIRED.has(error.name))) throw error;
  }
  return undefined;
}
