import { randomUUID } from 'node:crypto';
import * as events from '@aws-sdk/client-eventbridge';
import { CreateQueueCommand, DeleteQueueCommand } from '@aws-sdk/client-sqs';
import { EVENT_DETAIL_TYPE, EVENT_SOURCE, type PaymentEvent } from '../../../payments/index.js';
import { createSqsClient, receiveMessages } from '../../operator/outbox.js';

const TARGET_ID = 'queue';

/** A temporary rule and queue that receive the bus's events, as a consumer would. */
export class EventTrap {
  private readonly events = new events.EventBridgeClient();
  private readonly sqs = createSqsClient();
  private readonly removals: (() => Promise<unknown>)[] = [];
  private queueUrl = '';

  /** The rule's name is the same in each run, so a run that was killed is cleaned up by the next. */
  async open(EventBusName: string | undefined, Name: string): Promise<void> {
    const EventPattern = JSON.stringify({ source: [EVENT_SOURCE], 'detail-type': [EVENT_DETAIL_TYPE] });
    const { RuleArn = '' } = await this.events.send(new events.PutRuleCommand({ EventBusName, Name, EventPattern }));
    this.removals.push(async () => {
      await this.events.send(new events.RemoveTargetsCommand({ EventBusName, Rule: Name, Ids: [TARGET_ID] }));
      await this.events.send(new events.DeleteRuleCommand({ EventBusName, Name }));
    });

    // SQS refuses the name of a queue that was deleted in the last minute.
    const QueueName = `${Name}-${randomUUID()}`;
    const [, partition, , region, account] = RuleArn.split(':');
    const Arn = `arn:${partition}:sqs:${region}:${account}:${QueueName}`;
    const statement = {
      Effect: 'Allow',
      Principal: { Service: 'events.amazonaws.com' },
      Action: 'sqs:SendMessage',
      Resource: Arn,
      Condition: { ArnEquals: { 'aws:SourceArn': RuleArn } },
    };
    const Attributes = { Policy: JSON.stringify({ Version: '2012-10-17', Statement: [statement] }) };
    const { QueueUrl = '' } = await this.sqs.send(new CreateQueueCommand({ QueueName, Attributes }));
    this.queueUrl = QueueUrl;
    this.removals.push(() => this.sqs.send(new DeleteQueueCommand({ QueueUrl })));
    const Targets = [{ Id: TARGET_ID, Arn }];
    await this.events.send(new events.PutTargetsCommand({ EventBusName, Rule: Name, Targets }));
  }

  async receive(): Promise<PaymentEvent[]> {
    return (await receiveMessages(this.sqs, this.queueUrl)).map(({ Body = '' }) => JSON.parse(Body).detail);
  }

  async close(): Promise<void> {
    await Promise.all(this.removals.splice(0).map((remove) => remove()));
  }
}
