import type { Context } from 'aws-lambda';
import { type HttpEvent, type HttpResponse, headerOf } from '../../idempotency/internal.js';
import { type Address, isProviderError, PAYMENT_ID, type Services } from '../../payments/index.js';
import type { RouteName } from '../contract/definition.js';
import { type ProblemCode, problem } from '../contract/responses.js';
import { LogLine } from '../runtime/log.js';
import type { Runtime } from '../runtime/runtime.js';
import { servicesFor } from './services.js';
import { type Authorizer, tenantOf } from './tenant.js';

export type ApiEvent = HttpEvent & {
  readonly routeKey?: string;
  readonly pathParameters?: { readonly id?: string };
  readonly requestContext: { readonly requestId?: string; readonly authorizer?: Authorizer };
};

/** One request, and what it is served with. */
export interface Call {
  readonly event: ApiEvent;
  readonly context: Context;
  readonly log: LogLine;
  readonly services: Services;
}

export interface TenantCall extends Call {
  readonly tenant: string;
}

export type Endpoint = (event: ApiEvent, context: Context) => Promise<HttpResponse>;

// At Stripe these choose whose account the money moves in. Ignoring one would move it in the wrong account.
const ACCOUNT_HEADERS = ['Stripe-Account', 'Stripe-Context'];

// The middleware passes a failed checkpoint's own error on if the attempt has also run out of time.
const STORE_ERROR_NAMES = new Set(['DeadlineError', 'IdempotencyError']);

/** Gives every request, replays and failures included, one log line and a response that is not a bare error. */
export function endpoint(runtime: Runtime, name: RouteName, handle: (call: Call) => Promise<HttpResponse>): Endpoint {
  return async (event, context) => {
    const startedAtMs = Date.now();
    const log = new LogLine(runtime, name, context.awsRequestId);
    const response = await handle({ event, context, log, services: servicesFor(runtime, context) }).catch((error) =>
      problem(reportFailure(runtime, log, error)),
    );
    const gatewayRequestId = event.requestContext.requestId;
    log.add({ gatewayRequestId, status: response.statusCode, durationMs: Date.now() - startedAtMs }).write();
    return response;
  };
}

/** An endpoint that does nothing for a caller whom the gateway has not named. */
export function tenantEndpoint(
  runtime: Runtime,
  name: RouteName,
  handle: (call: TenantCall) => Promise<HttpResponse>,
): Endpoint {
  return endpoint(runtime, name, async (call) => {
    const tenant = tenantOf(runtime.settings, call.event);
    if (!tenant) {
      const detail = `The authorizer's result does not name a tenant by this deployment's rule (${runtime.settings.tenant ?? 'the default'}).`;
      return problem('idempotency_tenant_unknown', { detail });
    }
    call.log.add({ tenant });
    const header = ACCOUNT_HEADERS.find((each) => headerOf(call.event, each.toLowerCase()));
    if (header) {
      const detail = `${header}: this API works in one Stripe account and has no Connect, so this request did nothing. To use that one account, send it without the header and with the same key.`;
      return problem('invalid_request', { detail });
    }
    return handle({ ...call, tenant });
  });
}

/** The tenant's payment that the path names, or nothing if no payment could have that id. */
export function paymentInPath({ event, tenant }: TenantCall): Address | undefined {
  const id = event.pathParameters?.id ?? '';
  return PAYMENT_ID.test(id) ? { tenant, paymentId: id, id } : undefined;
}

/** Logs an error, and gives the problem that it is to a caller. */
export function reportFailure(runtime: Runtime, log: LogLine, error: unknown): ProblemCode {
  log.fail(error);
  if (isProviderError(error)) {
    if (error.reason === 'credentials') runtime.provider.invalidate();
    return error.reason === 'indeterminate' ? 'outcome_unknown' : 'provider_unavailable';
  }
  // The AWS SDK puts `$metadata` on every error of a call, a refused connection's too.
  const isStoreError = error instanceof Error && ('$metadata' in error || STORE_ERROR_NAMES.has(error.name));
  return isStoreError ? 'store_unavailable' : 'internal_error';
}
