import { Stack } from 'aws-cdk-lib';
import {
  Alarm,
  AlarmStatusWidget,
  Dashboard,
  GraphWidget,
  type IMetric,
  type IWidget,
  TreatMissingData,
} from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { EmailSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import { Construct } from 'constructs';
import type { MetricName } from '../api/contract/metrics.js';
import { alarmRules, type MetricSources, percent } from './alarms.js';
import type { PaymentsApiProps } from './props.js';

export type MonitoringProps = MetricSources & Pick<PaymentsApiProps, 'alarmEmail' | 'encryptionKey'>;

/** The alarms, their topic and, on request, the dashboard. */
export class Monitoring extends Construct {
  readonly topic: Topic;
  private readonly alarms: Alarm[];
  private dashboard?: Dashboard;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: MonitoringProps,
  ) {
    super(scope, id);
    this.topic = new Topic(this, 'Topic', { enforceSSL: true, masterKey: props.encryptionKey });
    // Enforcing TLS replaces the topic's default policy, which is what lets CloudWatch publish.
    this.topic.addToResourcePolicy(
      new PolicyStatement({
        principals: [new ServicePrincipal('cloudwatch.amazonaws.com')],
        actions: ['sns:Publish'],
        resources: [this.topic.topicArn],
        conditions: { StringEquals: { 'aws:SourceAccount': Stack.of(this).account } },
      }),
    );
    if (props.alarmEmail) this.topic.addSubscription(new EmailSubscription(props.alarmEmail));

    this.alarms = Object.entries(alarmRules(props)).map(([name, { meaning, periods = 1, ...rule }]) => {
      const alarm = new Alarm(this, name, {
        alarmDescription: `${meaning} See "${name}" in the on-call guide of idempotent-payments.`,
        evaluationPeriods: periods,
        treatMissingData: TreatMissingData.NOT_BREACHING,
        ...rule,
      });
      alarm.addAlarmAction(new SnsAction(this.topic));
      return alarm;
    });
  }

  /** Adds the dashboard, or returns the one that was added before. */
  addDashboard(): Dashboard {
    const status = new AlarmStatusWidget({ alarms: this.alarms, width: 24 });
    this.dashboard ??= new Dashboard(this, 'Dashboard', { widgets: [[status], ...graphRows(this.props)] });
    return this.dashboard;
  }
}

function graphRows({ metric, api }: MetricSources): IWidget[][] {
  const graph = (title: string, left: IMetric[], right?: IMetric[]) =>
    new GraphWidget({ title, left, right, width: 12 });
  const all = (...names: MetricName[]) => names.map((name) => metric(name));
  const rates = (['Replayed', 'KeyInUse', 'KeyReused'] as const).map((name) =>
    percent(name, metric(name), metric('KeyedRequests')),
  );
  const faults = all('Takeovers', 'LostLeases', 'UnknownOutcomes', 'StuckOutcomes');
  const latencies = ['p50', 'p99'].map((statistic) => api.metricLatency({ statistic }));
  return [
    [graph('Replay, 409 and 422 rates (%)', rates), graph('Requests', all('New', 'Replayed', 'KeyInUse', 'KeyReused'))],
    [
      graph('Faults', faults, [api.metricServerError()]),
      graph('Reconciler', all('RecordsRepaired', 'UnrecordedObjects'), [metric('ReconcilerLag')]),
    ],
    [graph('Latency', latencies)],
  ];
}
