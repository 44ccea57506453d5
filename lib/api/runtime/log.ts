import { isProviderError } from '../../payments/index.js';
import { METRIC_UNITS, METRICS_DIMENSION, METRICS_NAMESPACE, type MetricName } from '../contract/metrics.js';
import { stackOf, summaryOf } from './describe-error.js';
import type { Runtime } from './runtime.js';

/** One line of JSON that is both a log entry and, in CloudWatch's embedded format, its metrics. */
export class LogLine {
  private readonly metrics = new Set<MetricName>();
  private readonly fields: Record<string, unknown>;

  constructor(
    private readonly runtime: Runtime,
    functionName: string,
    requestId: string,
  ) {
    this.fields = { level: 'info', function: functionName, requestId };
  }

  /** Ids, codes and numbers only: never a body, a raw key or a client secret. */
  add(fields: Record<string, string | number | undefined>): this {
    Object.assign(this.fields, fields);
    return this;
  }

  measure(name: MetricName, value = 1): this {
    this.fields[name] = value;
    // CloudWatch bills a metric for each hour in which it has data, even if the data is a count of zero.
    if (value !== 0 || METRIC_UNITS[name] !== 'Count') this.metrics.add(name);
    return this;
  }

  /** A provider's error is an expected outcome that its message explains. Any other error also gets its stack. */
  fail(error: unknown): this {
    if (!isProviderError(error)) this.fields.stack = stackOf(error);
    else if (error.reason === 'credentials') this.measure('RejectedCredentials');
    return this.add({ level: 'error', error: summaryOf(error) });
  }

  write(): void {
    const { fields, metrics, runtime } = this;
    if (metrics.size > 0) {
      const units = [...metrics].map((name) => ({ Name: name, Unit: METRIC_UNITS[name] }));
      const directive = { Namespace: METRICS_NAMESPACE, Dimensions: [[METRICS_DIMENSION]], Metrics: units };
      fields[METRICS_DIMENSION] = runtime.settings.metricsId ?? runtime.settings.deploymentId;
      fields._aws = { Timestamp: Date.now(), CloudWatchMetrics: [directive] };
    }
    runtime.writeLog(JSON.stringify(fields));
  }
}
