import { Duration, Stack, Validations } from 'aws-cdk-lib';
import { Metric } from 'aws-cdk-lib/aws-cloudwatch';
import type { Table } from 'aws-cdk-lib/aws-dynamodb';
import type { IEventBus } from 'aws-cdk-lib/aws-events';
import { type IGrantable, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { CfnPipe } from 'aws-cdk-lib/aws-pipes';
import { Queue, QueueEncryption } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { EVENT_DETAIL_TYPE, EVENT_SOURCE, eventDetailJson } from '../payments/index.js';
import { allow } from './grants.js';

const READ_STREAM = ['dynamodb:GetShardIterator', 'dynamodb:GetRecords'];

/** Carries each write that has an `event` from the payments table's stream to the bus, with no code of ours. */
export class Outbox extends Construct {
  readonly deadLetterQueue: Queue;
  readonly failures: Metric;
  private readonly pipe: CfnPipe;

  constructor(
    scope: Construct,
    id: string,
    table: Table,
    private readonly bus: IEventBus,
  ) {
    super(scope, id);
    this.deadLetterQueue = new Queue(this, 'DeadLetters', {
      retentionPeriod: Duration.days(14),
      encryption: table.encryptionKey ? QueueEncryption.KMS : QueueEncryption.SQS_MANAGED,
      encryptionMasterKey: table.encryptionKey,
      enforceSSL: true,
    });
    Validations.of(this.deadLetterQueue).acknowledge({
      id: 'AwsSolutions-SQS3',
      reason: 'It is the dead-letter queue.',
    });

    const role = new Role(this, 'Role', {
      assumedBy: new ServicePrincipal('pipes.amazonaws.com', {
        conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(this).account } },
      }),
    });
    const streamArn = table.tableStreamArn ?? '';
    allow(role, streamArn, ...READ_STREAM, 'dynamodb:DescribeStream', 'dynamodb:ListStreams');
    allow(role, bus.eventBusArn, 'events:PutEvents');
    allow(role, this.deadLetterQueue.queueArn, 'sqs:SendMessage');
    table.encryptionKey?.grant(role, 'kms:Decrypt', 'kms:GenerateDataKey');

    this.pipe = new CfnPipe(this, 'Pipe', {
      roleArn: role.roleArn,
      source: streamArn,
      sourceParameters: {
        filterCriteria: {
          filters: [{ pattern: JSON.stringify({ dynamodb: { NewImage: { event: { S: [{ exists: true }] } } } }) }],
        },
        dynamoDbStreamParameters: {
          startingPosition: 'TRIM_HORIZON',
          batchSize: 10,
          onPartialBatchItemFailure: 'AUTOMATIC_BISECT',
          // A dead letter only points into the stream, which keeps 24 hours. Giving up early leaves time to read it.
          maximumRecordAgeInSeconds: 6 * 3600,
          maximumRetryAttempts: 100,
          deadLetterConfig: { arn: this.deadLetterQueue.queueArn },
        },
      },
      target: bus.eventBusArn,
      targetParameters: {
        eventBridgeEventBusParameters: { source: EVENT_SOURCE, detailType: EVENT_DETAIL_TYPE },
        inputTemplate: eventDetailJson((name, type) => `<$.dynamodb.NewImage.${name}.${type}>`),
      },
    });
    // A pipe checks its permissions when it is created.
    this.pipe.node.addDependency(role);
    this.failures = new Metric({
      namespace: 'AWS/EventBridge/Pipes',
      metricName: 'ExecutionFailed',
      dimensionsMap: { PipeName: this.pipe.ref },
      statistic: 'Sum',
    });
  }

  /** Lets an operator restart the pipe, and publish the events of dead letters again. */
  grantRepublish(grantee: IGrantable): void {
    allow(grantee, this.pipe.attrArn, 'pipes:DescribePipe', 'pipes:StartPipe');
    allow(grantee, this.deadLetterQueue.queueArn, 'sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes');
    allow(grantee, this.pipe.source, ...READ_STREAM);
    allow(grantee, this.bus.eventBusArn, 'events:PutEvents');
  }
}
