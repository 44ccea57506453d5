import type { Context } from 'aws-lambda';
import { type HttpEvent, type HttpResponse, headerOf } from '../../idempotency/internal.js';
import { type Address, isProviderError, PAYMENT_ID, type Services } from '../../payments/index.js';
import { type RouteName, routeKeyOf } from '../contract/definition.js';
import { type ProblemCode, problem } from '../contract/responses.js';
import { LogLine } from '../runtime/log.js';
import { type Runtime, servicesFor } from '../runtime/runtime.js';
import { type Authorizer, tenantOf } from './tenant.js';

export type ApiEvent = HttpEvent & {
  readonly routeKey?: string;
  readonly pathParameters?: { readonly id?: string };
  readonly requestContext: { readonly requestId?: string; readonly authorizer?: Authorizer };
};

/** One request, and what it is served with. */
export interface Call extends Services {
  readonly runtime: Runtime;
  readonly event: ApiEvent;
  readonly context: Context;
  readonly log: LogLine;
}

export type TenantCall = Call & { readonly tenant: string };

/** Gives a function's handler. */
export type Endpoint = (runtime: Runtime) => (event: ApiEvent, context: Context) => Promise<HttpResponse>;

// At Stripe these choose whose account the money moves in. Ignoring one would move it in the wrong account.
const ACCOUNT_HEADERS = ['Stripe-Account', 'Stripe-Context'];

// The middleware passes a failed checkpoint's own error on if the attempt has also run out of time.
const STORE_ERROR_NAMES = new Set(['DeadlineError', 'IdempotencyError']);

/** Gives every request, replays and failures included, one log line and a response that is not a bare error. */
export function endpoint(name: RouteName, handle: (call: Call) => Promise<HttpResponse>): Endpoint {
  return (runtime) => async (event, context) => {
    const startedAtMs = Date.now();
    const log = new LogLine(runtime, name, context.awsRequestId);
    const call = { ...servicesFor(runtime, context), runtime, event, context, log };
    const response = await handle(call).catch((error) => problem(reportFailure(call, error)));
    const gatewayRequestId = event.requestContext.requestId;
    log.add({ gatewayRequestId, status: response.statusCode, durationMs: Date.now() - startedAtMs }).write();
    return response;
  };
}

/** An endpoint that does nothing for a caller whom the gateway has not named. */
export function tenantEndpoint(name: RouteName, handle: (call: TenantCall) => Promise<HttpResponse>): Endpoint {
  return endpoint(name, async (call) => {
    const tenant = tenantOf(call.runtime.settings, call.event);
    if (!tenant) {
      const detail = `The authorizer's result does not name a tenant by this deployment's rule (${call.runtime.settings.tenant ?? 'the default'}).`;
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

/** Several routes in one function. It goes by the route that the gateway authorized, and never by the caller's path. */
export function byRoute(endpoints: Partial<Record<RouteName, Endpoint>>): Endpoint {
  return (runtime) => {
    const named = Object.entries(endpoints);
    const handlers = new Map(named.map(([name, each]) => [routeKeyOf(name as RouteName), each(runtime)]));
    return async (event, context) => {
      const handler = handlers.get(event.routeKey ?? '');
      if (!handler) throw new Error(`This function does not serve the route ${event.routeKey}.`);
      return handler(event, context);
    };
  };
}

/** The tenant's payment that the path names, or nothing if no payment could have that id. */
export function paymentInPath({ event, tenant }: TenantCall): Address | undefined {
  const id = event.pathParameters?.id ?? '';
  return PAYMENT_ID.test(id) ? { tenant, paymentId: id, id } : undefined;
}

/** Logs an error, and gives the problem that it is to a caller. */
export function reportFailure({ runtime, log }: Pick<Call, 'runtime' | 'log'>, error: unknown): ProblemCode {
  log.fail(error);
  if (isProviderError(error)) {
    if (error.reason === 'credentials') runtime.provider.invalidate();
    return error.reason === 'indeterminate' ? 'outcome_unknown' : 'provider_unavailable';
  }
  // The AWS SDK puts `$metadata` on every error of a call, a refused connection's too.
  const isStoreError = error instanceof Error && ('$metadata' in error || STORE_ERROR_NAMES.has(error.name));
  return isStoreError ? 'store_unavailable' : 'internal_error';
}
