import middy from '@middy/core';
import {
  dynamoDBStore,
  type HttpResponse,
  type IdempotencyContext,
  idempotency,
  type Operation,
  type OutcomeReport,
  queryOf,
} from '../../idempotency/internal.js';
import { type MoneyRecord, type Outcome, type Plan, quoted, refused, type Validated } from '../../payments/index.js';
import type { RouteName } from '../contract/definition.js';
import { problem, REFUND_REFERENCE_IN_USE } from '../contract/responses.js';
import type { Runtime } from '../runtime/runtime.js';
import { type ApiEvent, type Endpoint, type TenantCall, tenantEndpoint } from './endpoint.js';
import { readJsonBody } from './json-body.js';
import { failedAttempt, measureOutcome, withIdsOfKey } from './keyed-outcomes.js';

export interface KeyedCall<Request> extends TenantCall {
  readonly validated: Validated<Request>;
}

export interface KeyedRoute<Request, Entry extends MoneyRecord> {
  readonly name: RouteName;
  readonly bodyIsOptional: boolean;
  validate(body: unknown): Validated<Request>;
  operate(call: KeyedCall<Request>, operation: Operation): Promise<Plan<Outcome<Entry>>>;
  respond(outcome: Outcome<Entry> & { kind: 'recorded' }): HttpResponse;
}

/** A POST that changes a payment: the middleware around an operation, whose writes commit with its response. */
export function keyedEndpoint<Request, Entry extends MoneyRecord>(
  runtime: Runtime,
  route: KeyedRoute<Request, Entry>,
): Endpoint {
  type KeyedEvent = ApiEvent & { readonly call: KeyedCall<Request> };
  const reportsByContext = new WeakMap<object, OutcomeReport>();

  // Every call is bounded by the deadline, so Middy's own timer would only cost time.
  const keyed = middy<KeyedEvent, HttpResponse>({ timeoutEarlyInMillis: 0 })
    .use(
      idempotency<KeyedEvent>({
        // The table is ours alone, so a key holds whichever function or domain its retry reaches. This name keeps old
        // keys.
        name: '(unnamed)',
        store: dynamoDBStore({ client: runtime.client, tableName: runtime.settings.keysTable }),
        ttlSeconds: runtime.settings.ttlSeconds,
        tenant: ({ call }) => call.tenant,
        onOutcome(report, context) {
          if (context) reportsByContext.set(context, report);
        },
      }),
    )
    .handler(async ({ call }, { idempotency: operation }) =>
      commit(call, operation, await route.operate(call, operation)),
    );

  function commit(
    call: TenantCall,
    operation: Operation,
    { result, writes, again }: Plan<Outcome<Entry>>,
  ): HttpResponse {
    for (const write of writes) {
      operation.write(write, { ifConditionFails: async () => commit(call, operation, await again()) });
    }
    switch (result.kind) {
      case 'recorded':
        call.log.add({ id: result.record.id, providerId: result.record.providerId ?? undefined });
        return route.respond(result);
      case 'rejected': {
        const { code, ...members } = result.rejection;
        call.log.add({ code });
        return problem(code, members);
      }
      case 'referenceInUse': {
        const { kind, ...ids } = result;
        operation.markNoEffect();
        call.log.add({ code: 'reference_in_use' });
        return problem('reference_in_use', ids.refundId ? { ...ids, detail: REFUND_REFERENCE_IN_USE } : ids);
      }
      case 'notFound':
        return problem('payment_not_found');
    }
  }

  return tenantEndpoint(runtime, route.name, async (tenantCall) => {
    const { event } = tenantCall;
    const body = readJsonBody(event, route.bodyIsOptional);
    if (body.kind === 'unreadable') return body.response;
    const call = {
      ...tenantCall,
      validated: refusedQuery(event) ?? (body.kind === 'valid' ? route.validate(body.request) : body),
    };
    // As a body parser would, so that the fingerprint does not parse it again.
    const parsed = body.kind === 'valid' && body.request instanceof Object ? { body: body.request } : undefined;
    // The middleware puts the operation on the context once it holds the key.
    const context: typeof call.context & Partial<IdempotencyContext> = call.context;
    try {
      const response = await keyed({ ...event, ...parsed, call }, context as IdempotencyContext);
      return withIdsOfKey(response, reportsByContext.get(context));
    } catch (error) {
      return failedAttempt(runtime, call, route.name, context.idempotency, error);
    } finally {
      measureOutcome(call.log, reportsByContext.get(context));
    }
  });
}

/** Stripe's API also reads a POST's query. To ignore `?amount=500` here would refund everything. */
function refusedQuery(event: ApiEvent) {
  const [name] = Object.keys(queryOf(event));
  if (name === undefined) return undefined;
  return refused(`${quoted(name)}: a POST takes no query parameters. Put every field in the JSON body.`);
}
