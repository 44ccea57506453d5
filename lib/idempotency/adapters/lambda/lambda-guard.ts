import type { Context } from 'aws-lambda';
import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Operation } from '../../core/operation.js';
import { Guard } from '../../http/guard.js';
import type { Call } from '../../http/identify.js';
import type { HttpOptions } from '../../http/options.js';
import { dynamoDBStore } from '../../stores/dynamodb/dynamodb-store.js';
import { whyUnsupported } from './event-source.js';
import { type HttpEvent, requestOfEvent, serviceMarksOf } from './http-event.js';
import { tenantFromAuthorizer } from './tenant.js';

export type IdempotencyOptions<Event = HttpEvent, Write = DynamoDBWrite> = HttpOptions<Event, Context, Write>;

export interface IdempotencyContext<Write = DynamoDBWrite> extends Context {
  idempotency: Operation<unknown, Write>;
}

export function lambdaGuard<Event extends HttpEvent, Write>(
  caller: string,
  options: IdempotencyOptions<Event, Write>,
): Guard<Event, Context, Write> {
  const { tenant = tenantFromAuthorizer } = options;
  return new Guard<Event, Context, Write>(caller, { ...options, tenant }, dynamoDBStore, serviceMarksOf);
}

export function callOf<Event extends HttpEvent>(caller: string, event: Event, context: Context): Call<Event, Context> {
  const reason = whyUnsupported(event);
  if (reason) throw new TypeError(`${caller}: ${reason}`);
  return { request: requestOfEvent(event), source: event, context, timer: context };
}
