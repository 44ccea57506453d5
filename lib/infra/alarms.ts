import { Duration } from 'aws-cdk-lib';
import type { HttpApi } from 'aws-cdk-lib/aws-apigatewayv2';
import { type AlarmProps, type IMetric, MathExpression, TreatMissingData } from 'aws-cdk-lib/aws-cloudwatch';
import { RECONCILE_INTERVAL_SECONDS } from '../api/contract/definition.js';
import type { MetricName } from '../api/contract/metrics.js';
import type { Outbox } from './outbox.js';

export interface MetricSources {
  readonly metric: (name: MetricName, options?: { period: Duration }) => IMetric;
  readonly api: HttpApi;
  readonly outbox: Outbox;
}

type Rule = Partial<AlarmProps> & Pick<AlarmProps, 'metric' | 'threshold'> & { meaning: string };

/** The alarms by name. Each has a section of that name in docs/guides/on-call.md. */
export function alarmRules({ metric, api, outbox }: MetricSources): Record<string, Rule> {
  const period = Duration.seconds(RECONCILE_INTERVAL_SECONDS);
  const requests = metric('KeyedRequests');
  return {
    KeyInUseSpike: {
      meaning: 'Many requests find their key still running (409).',
      metric: percent('KeyInUse', metric('KeyInUse'), requests, 50),
      threshold: 20,
      evaluationPeriods: 2,
    },
    KeyReusedSpike: {
      meaning: 'Keys are being reused for different requests (422).',
      metric: percent('KeyReused', metric('KeyReused'), requests, 10),
      threshold: 1,
    },
    ServerErrorSpike: {
      meaning: 'The API is returning 5xx.',
      metric: percent('ServerErrors', api.metricServerError(), api.metricCount({ statistic: 'Sum' }), 5),
      threshold: 1,
    },
    StuckOutcomes: {
      meaning: 'The provider cannot say whether money moved.',
      // Longer than the time between two checks of one record, so that the alarm stays on until it is decided.
      metric: metric('StuckOutcomes', { period: Duration.minutes(20) }),
      threshold: 1,
    },
    RejectedCredentials: {
      meaning: "Stripe's key is missing, unreadable, refused or another account's.",
      metric: metric('RejectedCredentials'),
      threshold: 1,
    },
    RefusedWebhooks: {
      meaning: 'Webhooks keep arriving with a signature that does not match the stored secret.',
      metric: metric('RefusedWebhooks', { period: Duration.hours(1) }),
      threshold: 3,
    },
    DuplicateCharges: {
      meaning: 'The provider moved money for a payment or a refund that was already settled.',
      metric: metric('DuplicateCharges'),
      threshold: 1,
    },
    ReconcilerStalled: {
      meaning: 'The reconciler is over an hour behind, or is not running.',
      metric: metric('ReconcilerLag', { period }),
      threshold: 3600,
      evaluationPeriods: 3,
      treatMissingData: TreatMissingData.BREACHING,
    },
    UnrecordedObjects: {
      meaning: 'The reconciler keeps failing to check or to record a payment, a refund or a dispute.',
      metric: metric('UnrecordedObjects', { period: Duration.hours(1) }),
      threshold: 2,
    },
    PipeFailing: {
      meaning: 'The pipe to the event bus keeps failing, and AWS may stop it.',
      metric: outbox.failures,
      threshold: 1,
      evaluationPeriods: 2,
    },
    UndeliveredEvents: {
      meaning: 'Events could not be put on the event bus.',
      metric: outbox.deadLetterQueue.metricApproximateNumberOfMessagesVisible(),
      threshold: 1,
    },
  };
}

/** `part` as a percentage of `whole`, or zero below `atLeast`, so that a few requests on a quiet night wake nobody. */
export function percent(label: string, part: IMetric, whole: IMetric, atLeast = 1): MathExpression {
  const [partId, wholeId] = [`part${label}`, `whole${label}`];
  return new MathExpression({
    label,
    expression: `IF(${partId} >= ${atLeast}, 100 * ${partId} / ${wholeId}, 0)`,
    usingMetrics: { [partId]: part, [wholeId]: whole },
  });
}
