import { DescribeTableCommand } from '@aws-sdk/client-dynamodb';
import * as streams from '@aws-sdk/client-dynamodb-streams';
import { unmarshall } from '@aws-sdk/util-dynamodb';
import type { Item } from '../../shared/database.js';
import { clientSettingsFor } from '../../testing/internal.js';
import type { Storage } from './storage.js';

type StreamsClient = streams.DynamoDBStreamsClient;
type Pages = AsyncGenerator<{ sequenceNumber: bigint; item: Item }[], undefined>;

/** What was written to one shard. A page can be empty although records follow, and an open shard has no last page. */
export async function* pagesOfShard(client: StreamsClient, start: streams.GetShardIteratorInput): Pages {
  let { ShardIterator } = await client.send(new streams.GetShardIteratorCommand(start));
  while (ShardIterator) {
    const page = await client.send(new streams.GetRecordsCommand({ ShardIterator, Limit: 100 }));
    yield (page.Records ?? []).map(({ dynamodb: { SequenceNumber = '0', NewImage = {} } = {} }) => ({
      sequenceNumber: BigInt(SequenceNumber),
      item: unmarshall(NewImage),
    }));
    ShardIterator = page.NextShardIterator;
  }
}

/** Each call gives the items written since the last one. `position` has the last sequence number read, by shard. */
export function followTable({ client, connection }: Storage, TableName: string, position: Record<string, string>) {
  const reader = new streams.DynamoDBStreamsClient(clientSettingsFor(connection));
  const shards = new Map<string, Pages>();
  let StreamArn: string | undefined;

  return async function* (): AsyncGenerator<Item> {
    StreamArn ??= (await client.send(new DescribeTableCommand({ TableName }))).Table?.LatestStreamArn;
    const { StreamDescription } = await reader.send(new streams.DescribeStreamCommand({ StreamArn }));
    for (const { ShardId = '' } of StreamDescription?.Shards ?? []) {
      // The record at the saved position may have been trimmed, so reading starts at the oldest one and skips.
      const pages =
        shards.get(ShardId) ?? pagesOfShard(reader, { StreamArn, ShardId, ShardIteratorType: 'TRIM_HORIZON' });
      // Kept only if the read succeeds, because iterators expire, as when a laptop sleeps.
      shards.delete(ShardId);
      for (let page = await pages.next(); page.value?.length; page = await pages.next()) {
        for (const { sequenceNumber, item } of page.value) {
          if (sequenceNumber <= BigInt(position[ShardId] ?? -1)) continue;
          yield item;
          position[ShardId] = String(sequenceNumber);
        }
      }
      shards.set(ShardId, pages);
    }
  };
}
