import { EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import { DescribePipeCommand, type DescribePipeResponse, PipesClient, StartPipeCommand } from '@aws-sdk/client-pipes';
import * as sqs from '@aws-sdk/client-sqs';
import { EVENT_DETAIL_TYPE, EVENT_SOURCE, type PaymentEvent } from '../../payments/index.js';
import { UserError } from '../../shared/user-error.js';
import type { Stack } from './stack.js';

/** How long a dead letter that was read and not deleted stays hidden. */
const HIDDEN_FOR_SECONDS = 300;
// The limit of both SQS and EventBridge.
const BATCH_SIZE = 10;

// By default this client alone would ignore AWS_ENDPOINT_URL, and call the host in the queue's URL.
export const createSqsClient = () => new sqs.SQSClient({ useQueueUrlAsEndpoint: false });

/** Nothing means that no message is visible. Without a wait, SQS would ask only some of its servers. */
export async function receiveMessages(client: sqs.SQSClient, QueueUrl: string | undefined): Promise<sqs.Message[]> {
  const options = { MaxNumberOfMessages: BATCH_SIZE, VisibilityTimeout: HIDDEN_FOR_SECONDS, WaitTimeSeconds: 2 };
  return (await client.send(new sqs.ReceiveMessageCommand({ QueueUrl, ...options }))).Messages ?? [];
}

/** A deployment's pipe, with the bus that it writes to and its dead-letter queue. */
export class Outbox {
  private readonly queues = createSqsClient();
  private readonly events = new EventBridgeClient();

  private constructor(
    readonly pipe: DescribePipeResponse,
    private readonly stack: Stack,
  ) {}

  static async open(stack: Stack): Promise<Outbox> {
    return new Outbox(await new PipesClient().send(new DescribePipeCommand({ Name: stack.pipeName })), stack);
  }

  async startPipe(): Promise<void> {
    await new PipesClient().send(new StartPipeCommand({ Name: this.stack.pipeName }));
  }

  /** Returns how many events it published. */
  async publish(events: AsyncIterable<PaymentEvent> | Iterable<PaymentEvent>): Promise<number> {
    const batch: PaymentEvent[] = [];
    let count = 0;
    for await (const event of events) {
      count++;
      if (batch.push(event) === BATCH_SIZE) await this.put(batch.splice(0));
    }
    if (batch.length > 0) await this.put(batch);
    return count;
  }

  async countDeadLetters(): Promise<number> {
    const command = new sqs.GetQueueAttributesCommand({
      QueueUrl: this.stack.deadLetterQueueUrl,
      AttributeNames: ['ApproximateNumberOfMessages', 'ApproximateNumberOfMessagesNotVisible'],
    });
    const { Attributes = {} } = await this.queues.send(command);
    return Object.values(Attributes).reduce((sum, count) => sum + Number(count), 0);
  }

  receiveDeadLetters(): Promise<sqs.Message[]> {
    return receiveMessages(this.queues, this.stack.deadLetterQueueUrl);
  }

  async deleteDeadLetter({ ReceiptHandle }: sqs.Message): Promise<void> {
    await this.queues.send(new sqs.DeleteMessageCommand({ QueueUrl: this.stack.deadLetterQueueUrl, ReceiptHandle }));
  }

  private async put(events: readonly PaymentEvent[]): Promise<void> {
    const envelope = { EventBusName: this.pipe.Target, Source: EVENT_SOURCE, DetailType: EVENT_DETAIL_TYPE };
    const command = new PutEventsCommand({
      Entries: events.map((event) => ({ ...envelope, Detail: JSON.stringify(event) })),
    });
    // The call succeeds even if some of its entries fail.
    const failed = (await this.events.send(command)).Entries?.find(({ ErrorCode }) => ErrorCode);
    if (failed) throw new UserError(`The bus did not take an event (${failed.ErrorCode}: ${failed.ErrorMessage}).`);
  }
}
