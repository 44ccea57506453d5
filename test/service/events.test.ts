import { randomUUID } from 'node:crypto';
import { DescribeTableCommand } from '@aws-sdk/client-dynamodb';
import {
  DescribeStreamCommand,
  DynamoDBStreamsClient,
  GetRecordsCommand,
  GetShardIteratorCommand,
} from '@aws-sdk/client-dynamodb-streams';
import { expect, inject, test } from 'vitest';
import { resourcesOf } from '../support/policy.js';
import { ORDER } from '../support/runner.js';
import { eventually, useService } from '../support/service.js';

const service = useService({ environment: { RECONCILE_INTERVAL_SECONDS: '0.2' } });

async function streamRecords() {
  const { client } = service.database;
  const streams = new DynamoDBStreamsClient({
    endpoint: inject('dynamoDB'),
    region: 'us-east-1',
    credentials: await client.config.credentials(),
  });
  const StreamArn = (await client.send(new DescribeTableCommand({ TableName: 'idempotent-payments-payments' }))).Table
    .LatestStreamArn;
  const [{ ShardId }] = (await streams.send(new DescribeStreamCommand({ StreamArn }))).StreamDescription.Shards;
  const { ShardIterator } = await streams.send(
    new GetShardIteratorCommand({ StreamArn, ShardId, ShardIteratorType: 'TRIM_HORIZON' }),
  );
  return (await streams.send(new GetRecordsCommand({ ShardIterator }))).Records;
}

/** What the synthesized pipe makes of stream records, by the documented rules for `exists` filters and templates. */
function throughPipe(records) {
  const [[, { Properties: pipe }]] = resourcesOf(inject('templates').stripe, 'AWS::Pipes::Pipe');
  const matches = (pattern, value) =>
    Array.isArray(pattern)
      ? pattern[0].exists === (value !== undefined)
      : Object.entries(pattern).every(([name, inner]) => matches(inner, value?.[name]));
  const pattern = JSON.parse(pipe.SourceParameters.FilterCriteria.Filters[0].Pattern);
  const render = (record) =>
    pipe.TargetParameters.InputTemplate.replace(/<\$\.([\w.]+)>/g, (_, path) =>
      path.split('.').reduce((value, name) => value[name], record),
    );
  return records.filter((record) => matches(pattern, record)).map((record) => JSON.parse(render(record)));
}

test('each state change is one event, and replays, repeats and checks are none', async () => {
  const [key, body] = [randomUUID(), { ...ORDER, paymentMethod: 'pm_card_authenticationRequired', description: '"}' }];
  const { json: payment } = await service.api.pay(key, body);
  await service.api.pay(key, body);
  await eventually(
    () => service.stripeFaults.calls.filter(({ operation }) => operation.endsWith(payment.providerId)).length,
  ).toBeGreaterThan(1);
  const intent = service.ledger.setStatus(payment.providerId, 'succeeded');
  await Promise.all([service.api.notify(intent), service.api.notify(intent)]);
  const { json: refund } = await service.api.refund(payment.id, { amount: 500, reference: '"<return>"' });
  await service.api.notify(service.ledger.setStatus(refund.providerId, 'failed'));

  const events = throughPipe(await streamRecords());
  const of = (id) =>
    events
      .filter((event) => event.id === id)
      .map(({ eventId, type, amountRefunded }) => [eventId.replace(id, ''), type, amountRefunded]);
  expect(of(payment.id)).toEqual([
    ['_v1', 'payment.requires_action', '0'],
    ['_v2', 'payment.succeeded', '0'],
    ['_v3', 'payment.updated', '500'],
    ['_v4', 'payment.updated', '0'],
  ]);
  expect(of(refund.id)).toEqual([
    ['_v1', 'refund.succeeded', '500'],
    ['_v2', 'refund.failed', '0'],
  ]);
  expect(events).toHaveLength(6);
  expect(events.find(({ id }) => id === refund.id)).toMatchObject({
    paymentId: payment.id,
    amount: '500',
    refundReference: '"<return>"',
    reference: '',
    currency: 'usd',
    mode: 'test',
  });
  expect(JSON.stringify(events)).not.toContain('s3cr3t');
});

test("a capture and a dispute are events, and the reference stays text in the pipe's template", async () => {
  const reference = '注文 "<$.dynamodb.NewImage.customer.S>"\\\n","type":"x';
  const { json: payment } = await service.api.pay(undefined, { ...ORDER, reference, captureMethod: 'manual' });
  await service.api.capture(payment.id, { amount: 600 });
  const dispute = service.ledger.addDispute(service.ledger.byId.get(payment.providerId), { status: 'lost' });
  await service.api.notify(dispute);

  expect(throughPipe(await streamRecords()).filter(({ id }) => id === payment.id)).toMatchObject([
    { type: 'payment.authorized', reference, amountCaptured: '0', disputeId: '' },
    { type: 'payment.succeeded', reference, amountCaptured: '600', disputeId: '' },
    { type: 'dispute.lost', reference, status: 'succeeded', disputeId: dispute.id },
  ]);
});

test('the metrics in the logs are the ones that the alarms watch', async () => {
  const { _aws, ...line } = service.api.logs().find(({ New }) => New);
  const [{ Namespace, Dimensions, Metrics }] = _aws.CloudWatchMetrics;
  expect(Metrics.map(({ Name }) => line[Name])).toEqual([1, 1]);
  const alarms = resourcesOf(inject('templates').stripe, 'AWS::CloudWatch::Alarm').map(
    ([, { Properties }]) => Properties,
  );
  const stalled = alarms.find(({ MetricName }) => MetricName === 'ReconcilerLag');
  expect([stalled.Namespace, [stalled.Dimensions.map(({ Name }) => Name)]]).toEqual([Namespace, Dimensions]);
  expect(line[Dimensions[0][0]]).toMatch(/^local-/);
  expect(
    service.api.logs().find(({ function: name }) => name === 'reconcile')._aws.CloudWatchMetrics[0].Metrics,
  ).toContainEqual({ Name: 'ReconcilerLag', Unit: 'Seconds' });
});
