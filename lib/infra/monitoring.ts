import { Stack } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { EmailSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import { Construct } from 'constructs';
import type { MetricName } from '../api/contract/metrics.js';
import { alarmRules, type MetricSources, percent } from './alarms.js';
import { allowCloudWatch } from './key-policy.js';
import type { PaymentsApiProps } from './props.js';

/** The alarms, and the topic that they publish to. */
export class Monitoring extends Construct {
  readonly topic: Topic;

  constructor(scope: Construct, sources: MetricSources, { alarmEmail, encryptionKey }: PaymentsApiProps) {
    super(scope, 'Monitoring');
    // Under a key that CloudWatch cannot use, every alarm would fail to publish, and nothing would say so.
    const masterKey = encryptionKey && allowCloudWatch(scope, encryptionKey) ? encryptionKey : undefined;
    this.topic = new Topic(this, 'Topic', { enforceSSL: true, masterKey });
    // Enforcing TLS replaces the topic's default policy, which is what lets CloudWatch publish.
    this.topic.addToResourcePolicy(
      new PolicyStatement({
        principals: [new ServicePrincipal('cloudwatch.amazonaws.com')],
        actions: ['sns:Publish'],
        resources: [this.topic.topicArn],
        conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(this).account } },
      }),
    );
    if (alarmEmail) this.topic.addSubscription(new EmailSubscription(alarmEmail));

    for (const [name, { meaning, ...rule }] of Object.entries(alarmRules(sources))) {
      new cloudwatch.Alarm(this, name, {
        alarmDescription: `${meaning} See "${name}" in the on-call guide of idempotent-payments.`,
        evaluationPeriods: 1,
        treatMissingData: cloudwatch.TreatMissingData.NOT_BREACHING,
        ...rule,
      }).addAlarmAction(new SnsAction(this.topic));
    }
  }
}

export function createDashboard(monitoring: Monitoring, { metric, api }: MetricSources): cloudwatch.Dashboard {
  const alarms = monitoring.node.children.filter((child) => child instanceof cloudwatch.Alarm);
  const graph = (title: string, left: cloudwatch.IMetric[], right?: cloudwatch.IMetric[]) =>
    new cloudwatch.GraphWidget({ title, left, right, width: 12 });
  const all = (...names: MetricName[]) => names.map((name) => metric(name));
  const rates = (['Replayed', 'KeyInUse', 'KeyReused'] as const).map((name) =>
    percent(name, metric(name), metric('KeyedRequests')),
  );
  const faults = all('Takeovers', 'LostLeases', 'UnknownOutcomes', 'StuckOutcomes');
  const latencies = ['p50', 'p99'].map((statistic) => api.metricLatency({ statistic }));
  const widgets = [
    [new cloudwatch.AlarmStatusWidget({ alarms, width: 24 })],
    [graph('Replay, 409 and 422 rates (%)', rates), graph('Requests', all('New', 'Replayed', 'KeyInUse', 'KeyReused'))],
    [
      graph('Faults', faults, [api.metricServerError()]),
      graph('Reconciler', all('RecordsRepaired', 'UnrecordedObjects'), [metric('ReconcilerLag')]),
    ],
    [graph('Latency', latencies)],
  ];
  return new cloudwatch.Dashboard(monitoring, 'Dashboard', { widgets });
}
