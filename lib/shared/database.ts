import type { AttributeValue, CancellationReason, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import {
  BatchExecuteStatementCommand,
  type BatchExecuteStatementCommandInput,
  BatchGetCommand,
  DynamoDBDocumentClient,
  GetCommand,
  PutCommand,
  QueryCommand,
  type QueryCommandInput,
  ScanCommand,
  type ScanCommandInput,
  TransactWriteCommand,
  type TransactWriteCommandInput,
} from '@aws-sdk/lib-dynamodb';
import { type NativeAttributeValue, unmarshall } from '@aws-sdk/util-dynamodb';
import type { Deadline } from './deadline.js';

export type Item = Record<string, NativeAttributeValue>;

/** One action of lib-dynamodb's `TransactWriteCommand`: `{ Put }`, `{ Update }`, `{ Delete }` or `{ ConditionCheck }`. */
export type Write = NonNullable<TransactWriteCommandInput['TransactItems']>[number];

export type Statement = NonNullable<BatchExecuteStatementCommandInput['Statements']>[number];

/** A plain client, a document client, or anything else that sends lib-dynamodb's commands. */
export type DynamoDBSender = Pick<DynamoDBClient, 'send'>;

export interface Page {
  readonly items: Item[];
  readonly lastKey: Item | undefined;
}

interface SdkError extends Error {
  Item?: Record<string, AttributeValue>;
  CancellationReasons?: CancellationReason[];
}

export const MARSHALL_OPTIONS = { removeUndefinedValues: true } as const;

const TRANSIENT_CANCELLATIONS = new Set(['TransactionConflict', 'ThrottlingError', 'ProvisionedThroughputExceeded']);
const MAX_CONFLICT_ROUNDS = 12;

/** DynamoDB in plain values, within a deadline, and with failed conditions as results. */
export class Database {
  private readonly documents: Pick<DynamoDBDocumentClient, 'send'>;

  constructor(readonly client: DynamoDBSender) {
    this.documents = documentClientOf(client);
  }

  async get(tableName: string, key: Item, deadline: Deadline): Promise<Item | undefined> {
    const command = new GetCommand({ TableName: tableName, Key: key, ConsistentRead: true });
    return (await deadline.bound(() => this.documents.send(command))).Item;
  }

  /** Up to 100 distinct keys in one call. Only a hint: an item may be stale, or left out though it exists. */
  async peek(tableName: string, keys: readonly Item[], deadline: Deadline): Promise<Item[]> {
    if (keys.length === 0) return [];
    const command = new BatchGetCommand({ RequestItems: { [tableName]: { Keys: [...keys] } } });
    return (await deadline.bound(() => this.documents.send(command))).Responses?.[tableName] ?? [];
  }

  /** Up to 25 PartiQL statements, all reads or all writes. The results are in the same order, each with its own error. */
  async execute(statements: Statement[], deadline: Deadline) {
    const command = new BatchExecuteStatementCommand({ Statements: statements });
    return (await deadline.bound(() => this.documents.send(command))).Responses ?? [];
  }

  /** Each page is fetched when the loop reaches it, and ends at `Limit` items or at 1 MB. */
  async *pages(input: QueryCommandInput, deadline: Deadline): AsyncGenerator<Item[]> {
    let startKey: Item | undefined;
    do {
      const page = await this.query({ ...input, ExclusiveStartKey: startKey }, deadline);
      yield page.items;
      startKey = page.lastKey;
    } while (startKey);
  }

  async query(input: QueryCommandInput, deadline: Deadline): Promise<Page> {
    const page = await deadline.bound(() => this.documents.send(new QueryCommand(input)));
    return { items: page.Items ?? [], lastKey: page.LastEvaluatedKey };
  }

  async scan(input: ScanCommandInput, deadline: Deadline): Promise<Page> {
    const page = await deadline.bound(() => this.documents.send(new ScanCommand(input)));
    return { items: page.Items ?? [], lastKey: page.LastEvaluatedKey };
  }

  /** Follows the pages up to `Limit` items in all. */
  async queryAll(input: QueryCommandInput, deadline: Deadline): Promise<Item[]> {
    const items: Item[] = [];
    for await (const page of this.pages(input, deadline)) {
      if (items.push(...page) >= (input.Limit ?? Number.POSITIVE_INFINITY)) return items.slice(0, input.Limit);
    }
    return items;
  }

  /**
   * Makes all of the writes, or none and gives the first whose condition failed, with the item that it met. A rejection
   * leaves it unknown which. A lone put goes outside a transaction, at half the price, but its resend may then fail its
   * own condition. `mustTransact` is for callers who could not tell.
   */
  async write(writes: readonly Write[], deadline: Deadline, mustTransact = false) {
    const actions = writes.map(returningOldItem);
    const lonePut = actions.length === 1 && !mustTransact ? actions[0]?.Put : undefined;
    for (let round = 0; ; round++) {
      try {
        await deadline.bound<unknown>(() =>
          lonePut
            ? this.documents.send(new PutCommand(lonePut))
            : this.documents.send(new TransactWriteCommand({ TransactItems: actions })),
        );
        return undefined;
      } catch (error) {
        const reasons = cancellationReasonsOf(error as SdkError);
        // The SDK retries neither a write that met a transaction nor a transaction that met a write.
        if (reasons.some(({ Code = '' }) => TRANSIENT_CANCELLATIONS.has(Code))) {
          if (round === MAX_CONFLICT_ROUNDS) throw error;
          await deadline.backOff(round);
          continue;
        }
        const index = reasons.findIndex(({ Code }) => Code === 'ConditionalCheckFailed');
        if (index < 0) throw error;
        // The document client leaves the items in errors marshalled.
        const item = reasons[index]?.Item;
        return { index, item: item && unmarshall(item) };
      }
    }
  }
}

/**
 * A document client keeps its marshalling options in the configuration that it shares with its plain client. This one
 * gets a copy, so that it neither changes nor obeys the options of the user's own document client.
 */
function documentClientOf(client: DynamoDBSender & Partial<DynamoDBClient>): Pick<DynamoDBDocumentClient, 'send'> {
  const { config, middlewareStack } = client;
  if (!config || !middlewareStack) return client;
  const copy = { config: { ...config, cacheMiddleware: false }, middlewareStack } as DynamoDBClient;
  return DynamoDBDocumentClient.from(copy, { marshallOptions: { ...MARSHALL_OPTIONS } });
}

// Errors are told by name: with two copies of the SDK in a bundle, `instanceof` is false.
export function cancellationReasonsOf(error: SdkError): CancellationReason[] {
  if (error.name === 'ConditionalCheckFailedException') return [{ Code: 'ConditionalCheckFailed', Item: error.Item }];
  if (error.name === 'TransactionConflictException') return [{ Code: 'TransactionConflict' }];
  return error.CancellationReasons ?? [];
}

function returningOldItem(write: Write): Write {
  const action: Record<string, Item> = {};
  for (const [name, input] of Object.entries(write)) {
    if (input) action[name] = { ...input, ReturnValuesOnConditionCheckFailure: 'ALL_OLD' };
  }
  return action;
}
