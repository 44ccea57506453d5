import type { HttpResponse, Operation, OutcomeReport } from '../../idempotency/internal.js';
import { type Address, isProviderError, PAYMENT_ID, paymentIdOf, refundIdOf } from '../../payments/index.js';
import type { RouteName } from '../contract/definition.js';
import type { MetricName } from '../contract/metrics.js';
import { problem } from '../contract/responses.js';
import type { LogLine } from '../runtime/log.js';
import { paymentInPath, reportFailure, type TenantCall } from './endpoint.js';

const METRIC_OF_ENDING: Readonly<Record<string, MetricName>> = {
  new: 'New',
  replayed: 'Replayed',
  'rejected idempotency_key_in_use': 'KeyInUse',
  'rejected idempotency_key_reused': 'KeyReused',
  'failed idempotency_key_in_use': 'LostLeases',
};

// Quick retries through a brief outage are routine. A key that is still unknown after this long is not.
const STUCK_AFTER_MS = 2 * 60_000;
const LONGEST_RETRY_AFTER_SECONDS = 60;

export function measureOutcome(log: LogLine, report: OutcomeReport | undefined): void {
  if (!report) return;
  const { outcome, code, operationId, tookOver, error } = report;
  log.add({ outcome, operationId }).measure('KeyedRequests');
  if (code) log.add({ code });
  const metric = METRIC_OF_ENDING[code ? `${outcome} ${code}` : outcome];
  if (metric) log.measure(metric);
  if (tookOver) log.measure('Takeovers');
  if (error) log.fail(error);
}

/** What a key is for: the payment that it makes, or the one in its request's path or a refund of that. */
export function addressOfKey(call: TenantCall, route: RouteName, { operationId }: Operation): Address | undefined {
  const id = paymentIdOf(operationId);
  if (route === 'createPayment') return { tenant: call.tenant, paymentId: id, id };
  const payment = paymentInPath(call);
  return payment && route === 'createRefund' ? { ...payment, id: refundIdOf(operationId) } : payment;
}

/** The same for a stored key, whose request may have been another. */
export function idsOfKey({ subject = '', operationId }: Pick<OutcomeReport, 'subject' | 'operationId'>) {
  const [, inPath, action] = /\/payments\/([^/]+)\/(\w+)$/.exec(subject) ?? [];
  const paymentId = inPath ?? (operationId && paymentIdOf(operationId));
  if (!paymentId || !PAYMENT_ID.test(paymentId)) return {};
  return { paymentId, refundId: operationId && action === 'refunds' ? refundIdOf(operationId) : undefined };
}

/** Adds what the caller can read or cancel to an error of the middleware that says that the outcome is unknown. */
export function withIdsOfKey(response: HttpResponse, report: OutcomeReport | undefined): HttpResponse {
  const body = report?.code && JSON.parse(response.body);
  return body?.outcome === 'unknown'
    ? { ...response, body: JSON.stringify({ ...body, ...idsOfKey(report ?? {}) }) }
    : response;
}

/** The response to an attempt that threw. */
export function failedAttempt(call: TenantCall, route: RouteName, operation: Operation | undefined, error: unknown) {
  const code = reportFailure(call, error);
  if (!operation) return problem(code);

  const { attempt, startedAtMs } = operation;
  const { paymentId, id } = addressOfKey(call, route, operation) ?? {};
  const refundId = id === paymentId ? undefined : id;
  const ageMs = Date.now() - startedAtMs;
  call.log.add({ paymentId, refundId });
  if (isProviderError(error)) {
    call.log.measure('UnknownOutcomes');
    if (attempt > 1 && ageMs > STUCK_AFTER_MS) call.log.measure('StuckOutcomes');
  }
  // A failure that has lasted long is likely to last longer. Attempts say nothing: a wait for a reference makes many.
  const seconds = Math.ceil(Math.min(Math.max(ageMs / 4000, 1), LONGEST_RETRY_AFTER_SECONDS));
  const response = problem(code, { outcome: 'unknown', paymentId, refundId });
  return { ...response, headers: { ...response.headers, 'Retry-After': String(seconds) } };
}
