import { DynamoDBStreamsClient } from '@aws-sdk/client-dynamodb-streams';
import type { Message } from '@aws-sdk/client-sqs';
import type { Services } from '../../payments/index.js';
import type { DateRange } from '../../shared/date-range.js';
import type { Outbox } from './outbox.js';
import { rebuildEvents } from './rebuilt-events.js';
import { readStreamEvents, streamBatchOf } from './stream-events.js';

/**
 * Publishes the events of every dead letter, and of all that changed in `lost`. A letter is deleted only after the bus
 * has taken all of its events. A message that is not a pipe's dead letter is `unreadable`, and stays in the queue.
 */
export async function republish(outbox: Outbox, services: Services, lost: DateRange | undefined) {
  const streams = new DynamoDBStreamsClient();
  const expired = new Map<string | undefined, Message>();
  const expiredRange = { fromMs: Number.POSITIVE_INFINITY, toMs: 0, ...lost };
  const unreadable = new Set<string | undefined>();
  let [fromStream, deleted] = [0, 0];

  for (let hasNewLetters = true; hasNewLetters; ) {
    const letters = await outbox.receiveDeadLetters();
    hasNewLetters = letters.some(({ MessageId: id }) => !expired.has(id) && !unreadable.has(id));
    for (const letter of letters) {
      const batch = streamBatchOf(letter.Body);
      const events = batch && (await readStreamEvents(streams, batch));
      if (events) {
        fromStream += await outbox.publish(events);
        await outbox.deleteDeadLetter(letter);
        deleted++;
      } else if (batch) {
        expired.set(letter.MessageId, letter);
        expiredRange.fromMs = Math.min(expiredRange.fromMs, batch.approximateArrivalOfFirstRecord);
        expiredRange.toMs = Math.max(expiredRange.toMs, batch.approximateArrivalOfLastRecord);
      } else unreadable.add(letter.MessageId);
    }
  }

  // One scan of the table serves all of the expired letters.
  const fromRecords = lost || expired.size > 0 ? await outbox.publish(rebuildEvents(services, expiredRange)) : 0;
  for (const letter of expired.values()) await outbox.deleteDeadLetter(letter);
  return { fromStream, fromRecords, deleted: deleted + expired.size, unreadable: [...unreadable] };
}
