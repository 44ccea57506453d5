import type { Context as LambdaContext } from 'aws-lambda';
import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import { timeOfKeyMs } from '../../../shared/timed-key.js';
import { IdempotencyError } from '../../core/errors.js';
import { fromJson, type Storable, type Stored, toJson } from '../../core/json-value.js';
import {
  functionScopeOf,
  GLOBAL_TENANT,
  type KeyValue,
  readKeyValue,
  readTenant,
  type TenantValue,
} from '../../core/key.js';
import type { Operation } from '../../core/operation.js';
import { createProtocol, type ProtocolOptions } from '../../core/protocol.js';
import { keyId } from '../../core/record.js';
import type { KeyedRequest } from '../../core/request.js';
import { FLAG, FUNCTION, TEXT } from '../../core/rules.js';
import { begin, type ResultRules } from '../../core/run.js';
import { HTTP_PROBLEMS } from '../../http/problem.js';
import { dynamoDBStore } from '../../stores/dynamodb/dynamodb-store.js';
import { TABLE_RULES, type TableOptions } from '../../table-options.js';
import { isHttpEvent } from '../lambda/event-source.js';
import { type AnyContext, durableExecutionOf, isContext, timerOf } from './lambda-context.js';
import { compareInput } from './message.js';

export interface IdempotentOptions<Input, Write = DynamoDBWrite, Context = LambdaContext>
  extends ProtocolOptions<Write, Context>,
    TableOptions {
  /** Names the work, such as `send-receipt`. Other work may use the same keys. Renaming it forgets them all. */
  readonly name: string;
  /** The same for every delivery of one piece of work. An array is a composite key. */
  readonly key: (input: Input) => KeyValue;
  /**
   * Whom the key belongs to, where keys are not unique by themselves.
   * @default keys are shared by all inputs
   */
  readonly tenant?: (input: Input) => TenantValue;
  /**
   * What must be equal for two inputs with one key to be the same work.
   * @default a message's content and type, without what belongs to its delivery, or else the whole input
   */
  readonly payload?: (input: Input) => unknown;
  /**
   * Whether an input without a key is rejected. If not, it runs every time.
   * @default true
   */
  readonly required?: boolean;
}

export interface DetailedResult<Result> {
  readonly result: Stored<Result>;
  /** Whether the result is an earlier call's. */
  readonly replayed: boolean;
  readonly operationId: string;
}

/** The context is optional, unless the work's own type asks for one. */
type ContextArgument<Context> = undefined extends Context ? [context?: Context] : [context: Context];

export interface IdempotentFunction<Input, Result, Context = LambdaContext | undefined> {
  (input: Input, ...context: ContextArgument<Context>): Promise<Stored<Result>>;
  /** The same call, which also says whether it was a replay. */
  detailed(input: Input, ...context: ContextArgument<Context>): Promise<DetailedResult<Result>>;
}

const RULES = { ...TABLE_RULES, name: TEXT, key: FUNCTION, tenant: FUNCTION, payload: FUNCTION, required: FLAG };

const RESULT_RULES: ResultRules<unknown> = { endingOf: () => 'store', serialize: toJson };

const withStatus = (error: IdempotencyError) => Object.assign(error, { status: HTTP_PROBLEMS[error.code].status });

/** Wraps any async function so that it runs once per key. Pass Lambda's context on, and the lease ends with it. */
export function idempotent<
  Input,
  Result,
  Write = DynamoDBWrite,
  Context extends AnyContext | undefined = LambdaContext | undefined,
>(
  // An `Operation<Result>` here would make TypeScript settle on `unknown` before it has seen what `work` returns.
  work: ((input: Input, operation: Operation<unknown, Write>, context: Context) => Promise<Result> | Result) &
    Storable<Result>,
  options: IdempotentOptions<Input, Write, Context>,
): IdempotentFunction<Input, Result, Context> {
  if (typeof work !== 'function') throw new TypeError('idempotent(): the first argument must be a function.');
  for (const name of ['name', 'key'] as const) {
    if (options?.[name] === undefined) throw new TypeError(`idempotent(): option "${name}" is required.`);
  }
  const protocol = createProtocol('idempotent()', options, RULES, dynamoDBStore);
  const { name, payload, required = true } = options;
  const comparison = { payload, ignored: protocol.ignored, hasTenant: options.tenant !== undefined };

  function identify(input: Input, context: Context | undefined): KeyedRequest | IdempotencyError | undefined {
    if (isHttpEvent(input)) {
      throw new TypeError(
        "idempotent(): the input is an HTTP event, so one caller could get another's response, and a 503 would be stored. Wrap the handler in withIdempotency() instead.",
      );
    }
    if (!isContext(context)) {
      throw new TypeError(
        "idempotent(): the second argument must be Lambda's context, and is not compared with a retry's. Put all of the input in the first argument.",
      );
    }
    const reading = readKeyValue(options.key(input));
    if ('code' in reading) {
      const runsUnkeyed = reading.code === 'idempotency_key_missing' && !required;
      return runsUnkeyed ? undefined : new IdempotencyError(reading.code, reading);
    }
    const tenant = options.tenant ? readTenant(options.tenant(input)) : GLOBAL_TENANT;
    if (tenant === undefined) {
      return new IdempotencyError('idempotency_tenant_unknown', {
        detail: 'Option "tenant" returned no string or integer.',
      });
    }
    return {
      id: keyId(functionScopeOf(name), tenant, reading.key),
      tenant,
      subject: name,
      keyTimeMs: timeOfKeyMs(reading.key),
      execution: durableExecutionOf(context),
      ...compareInput(input, comparison),
    };
  }

  async function detailed(input: Input, context?: Context): Promise<DetailedResult<Result>> {
    const request = identify(input, context);
    if (request instanceof IdempotencyError) {
      await protocol.report({ outcome: 'rejected', code: request.code, tookOver: false }, context);
      throw withStatus(request);
    }
    const attempt = await begin(protocol, request, { context, timer: timerOf(context) }, RESULT_RULES);
    const run = async (operation: Operation<unknown, Write>) => work(input, operation, context as Context);
    const verdict = attempt.kind === 'attempt' ? await attempt.finish(run(attempt.operation)) : attempt;
    if (verdict.kind === 'problem') throw withStatus(new IdempotencyError(verdict.code, verdict));
    const json = verdict.kind === 'replay' ? verdict.response : (verdict.response ?? toJson(verdict.result));
    const result = fromJson(json) as Stored<Result>;
    return { result, replayed: verdict.kind === 'replay', operationId: verdict.operationId };
  }

  const call = async (input: Input, context?: Context) => (await detailed(input, context)).result;
  return Object.assign(call, { detailed });
}
