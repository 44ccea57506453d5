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
import {
  type KeyedCall,
  type MoneyRecord,
  type Outcome,
  type Payment,
  type Plan,
  quoted,
  refused,
  rejected,
  type Validated,
} from '../../payments/index.js';
import type { RouteName } from '../contract/definition.js';
import { problem, REFUND_REFERENCE_IN_USE } from '../contract/responses.js';
import { type ApiEvent, type Endpoint, type TenantCall, tenantEndpoint } from './endpoint.js';
import { readJsonBody } from './json-body.js';
import { addressOfKey, failedAttempt, measureOutcome, withIdsOfKey } from './keyed-outcomes.js';

type PaymentPlan = Promise<Plan<Outcome<Payment>>>;

interface KeyedRoute<Entry extends MoneyRecord> {
  readonly name: RouteName;
  operate(call: KeyedCall, body: Validated<unknown>): Promise<Plan<Outcome<Entry>>>;
  respond(outcome: Outcome<Entry> & { kind: 'recorded' }): HttpResponse;
}

/** For an operation that has nothing to finish when its body is refused. */
export const ifValid = async <Request>(
  body: Validated<Request>,
  act: (request: Request) => PaymentPlan,
): PaymentPlan => (body.kind === 'valid' ? act(body.request) : rejected(body.rejection));

/** The middleware around an operation, whose writes commit with its response. */
export function keyedEndpoint<Entry extends MoneyRecord>(route: KeyedRoute<Entry>): Endpoint {
  type KeyedEvent = ApiEvent & { readonly call: TenantCall; readonly reading: Validated<unknown> };
  const reportsByContext = new WeakMap<object, OutcomeReport>();

  async function run({ call, reading }: KeyedEvent, { idempotency: attempt }: IdempotencyContext) {
    const address = addressOfKey(call, route.name, attempt);
    if (!address) return problem('payment_not_found');
    return commit(
      call,
      attempt,
      await route.operate({ ...call, attempt, address }, refusedQuery(call.event) ?? reading),
    );
  }

  function commit(call: TenantCall, operation: Operation, plan: Plan<Outcome<Entry>>): HttpResponse {
    const { result, writes, again } = plan;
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

  return (runtime) => {
    const middleware = idempotency<KeyedEvent>({
      // The table is ours alone, so a key holds whichever function or domain its retry reaches. This name keeps old keys.
      name: '(unnamed)',
      store: dynamoDBStore({ client: runtime.client, tableName: runtime.settings.keysTable }),
      ttlSeconds: runtime.settings.ttlSeconds,
      tenant: ({ call }) => call.tenant,
      onOutcome(report, context) {
        if (context) reportsByContext.set(context, report);
      },
    });
    // Every call is bounded by the deadline, so Middy's own timer would only cost time.
    const keyed = middy<KeyedEvent, HttpResponse>({ timeoutEarlyInMillis: 0 }).use(middleware).handler(run);

    return tenantEndpoint(route.name, async (call) => {
      const reading = readJsonBody(call.event, route.name !== 'createPayment');
      if (reading.kind === 'unreadable') return reading.response;
      // As a body parser would, so that the fingerprint does not parse it again.
      const parsed = reading.kind === 'valid' && reading.request instanceof Object && { body: reading.request };
      // The middleware puts the operation on the context once it holds the key.
      const context: typeof call.context & Partial<IdempotencyContext> = call.context;
      try {
        const response = await keyed({ ...call.event, ...parsed, call, reading }, context as IdempotencyContext);
        return withIdsOfKey(response, reportsByContext.get(context));
      } catch (error) {
        return failedAttempt(call, route.name, context.idempotency, error);
      } finally {
        measureOutcome(call.log, reportsByContext.get(context));
      }
    })(runtime);
  };
}

/** Stripe's API also reads a POST's query. To ignore `?amount=500` here would refund everything. */
function refusedQuery(event: ApiEvent) {
  const [name] = Object.keys(queryOf(event));
  if (name === undefined) return undefined;
  return refused(`${quoted(name)}: a POST takes no query parameters. Put every field in the JSON body.`);
}
