import { EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import { DescribePipeCommand, PipesClient, StartPipeCommand } from '@aws-sdk/client-pipes';
import { DeleteMessageCommand, GetQueueAttributesCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { EVENT_DETAIL_TYPE, EVENT_SOURCE, type PaymentEvent } from '../../payments/index.js';
import { UserError } from '../../shared/user-error.js';
import type { Stack } from './stack.js';

export interface DeadLetter {
  readonly id: string;
  readonly body: string;
  readonly receipt: string;
}

/** How long a dead letter that was read and not deleted stays hidden. */
const HIDDEN_FOR_SECONDS = 300;
// The limit of both SQS and EventBridge.
const BATCH_SIZE = 10;

// By default this client alone would ignore AWS_ENDPOINT_URL, and call the host in the queue's URL.
export const createSqsClient = (): SQSClient => new SQSClient({ useQueueUrlAsEndpoint: false });

/** Nothing means that no message is visible. Without a wait, SQS would ask only some of its servers. */
export async function receiveMessages(sqs: SQSClient, QueueUrl: string): Promise<DeadLetter[]> {
  const options = { MaxNumberOfMessages: BATCH_SIZE, VisibilityTimeout: HIDDEN_FOR_SECONDS, WaitTimeSeconds: 2 };
  const { Messages = [] } = await sqs.send(new ReceiveMessageCommand({ QueueUrl, ...options }));
  return Messages.map(({ MessageId: id = '', Body: body = '', ReceiptHandle: receipt = '' }) => ({
    id,
    body,
    receipt,
  }));
}

/** A deployment's pipe, with the bus that it writes to and its dead-letter queue. */
export class Outbox {
  private readonly sqs = createSqsClient();
  private readonly events = new EventBridgeClient();

  private constructor(
    readonly pipe: { readonly name: string; readonly state: string; readonly reason: string },
    readonly busArn: string | undefined,
    private readonly queueUrl: string,
  ) {}

  static async open({ pipeName: name, deadLetterQueueUrl }: Stack): Promise<Outbox> {
    const pipe = await new PipesClient().send(new DescribePipeCommand({ Name: name }));
    const state = { name, state: pipe.CurrentState ?? '', reason: pipe.StateReason ?? '' };
    return new Outbox(state, pipe.Target, deadLetterQueueUrl);
  }

  async startPipe(): Promise<void> {
    await new PipesClient().send(new StartPipeCommand({ Name: this.pipe.name }));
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
    const command = new GetQueueAttributesCommand({
      QueueUrl: this.queueUrl,
      AttributeNames: ['ApproximateNumberOfMessages', 'ApproximateNumberOfMessagesNotVisible'],
    });
    const { Attributes = {} } = await this.sqs.send(command);
    return Object.values(Attributes).reduce((sum, count) => sum + Number(count), 0);
  }

  receiveDeadLetters(): Promise<DeadLetter[]> {
    return receiveMessages(this.sqs, this.queueUrl);
  }

  async deleteDeadLetter({ receipt }: DeadLetter): Promise<void> {
    await this.sqs.send(new DeleteMessageCommand({ QueueUrl: this.queueUrl, ReceiptHandle: receipt }));
  }

  private async put(events: readonly PaymentEvent[]): Promise<void> {
    const envelope = { EventBusName: this.busArn, Source: EVENT_SOURCE, DetailType: EVENT_DETAIL_TYPE };
    const command = new PutEventsCommand({
      Entries: events.map((event) => ({ ...envelope, Detail: JSON.stringify(event) })),
    });
    // The call succeeds even if some of its entries fail.
    const failed = (await this.events.send(command)).Entries?.find(({ ErrorCode }) => ErrorCode);
    if (failed) throw new UserError(`The bus did not take an event (${failed.ErrorCode}: ${failed.ErrorMessage}).`);
  }
}
