import { type CallHandler, type ExecutionContext, type NestInterceptor, type OnModuleInit, Req } from '@nestjs/common';
import type { HttpAdapterHost } from '@nestjs/core';
import { from, lastValueFrom } from 'rxjs';
import { commitHeld } from '../../http/commit.js';
import { Guard } from '../../http/guard.js';
import type { AppOptions } from '../../http/options.js';
import { lazyDynamoDBStore } from '../../stores/dynamodb/lazy-store.js';
import { addHooks } from '../fastify/held-reply.js';
import { afterResponse, parametersOf, platformOf, sendResult } from './platform.js';

// biome-ignore lint/suspicious/noExplicitAny: as in Nest, the request's type is the platform's and the app's
export type IdempotencyOptions<Request = any, Write = any> = AppOptions<Request, any, Write>;

export const ROUTE_OPTIONS = 'idempotent-payments:options';

/** What the handler itself did. Interceptors may turn its error into a result, or answer while it is running. */
interface HandlerCall {
  state?: 'running' | 'returned' | 'threw';
  result?: Promise<unknown>;
  /** Whether the request got past the pipes. */
  isEntered?: true;
}

const calls = new WeakMap<object, HandlerCall>();

const resultOf = (next: CallHandler) => lastValueFrom(next.handle(), { defaultValue: undefined });

/** The last interceptor of a route. An interceptor that retries gets the same result, so no write is queued twice. */
export const handlerWatch: NestInterceptor = {
  intercept(context, next) {
    const call = calls.get(context.switchToHttp().getRequest());
    if (!call) throw new TypeError('@Idempotent() needs an HTTP route, and IdempotencyModule in `imports`.');
    if (!call.result) {
      call.state = 'running';
      call.result = resultOf(next);
      const become = (state: HandlerCall['state']) => () => Object.assign(call, { state });
      call.result.then(become('returned'), become('threw'));
    }
    return from(call.result);
  },
};

/** Nest has no hook between the pipes and the handler. So the handler gets the request as one more argument. */
export function notingEntry(controller: object, method: string | symbol, handler: () => unknown): unknown {
  const index = Math.max(handler.length, ...parametersOf(controller, method).map(({ index }) => index + 1));
  Req()(controller, method, index);
  const noting = new Proxy(handler, {
    apply(_handler, self, args) {
      const call = calls.get(args[index]);
      if (call) call.isEntered = true;
      return Reflect.apply(handler, self, call ? args.slice(0, index) : args);
    },
  });
  for (const key of Reflect.getMetadataKeys(handler))
    Reflect.defineMetadata(key, Reflect.getMetadata(key, handler), noting);
  return noting;
}

/** The first interceptor of every route. Guards come before it, and so run for replays too. */
export class IdempotencyInterceptor implements NestInterceptor, OnModuleInit {
  private readonly guards = new Map<object, ReturnType<typeof this.guardWith>>();

  constructor(
    private readonly options: IdempotencyOptions,
    private readonly host: HttpAdapterHost,
  ) {
    // Bad options stop the start.
    this.guardWith({});
  }

  onModuleInit(): void {
    const server = this.host.httpAdapter;
    if (server?.getType() === 'fastify') addHooks(server.getInstance());
  }

  intercept(context: ExecutionContext, next: CallHandler) {
    const own = context.getType() === 'http' && Reflect.getMetadata(ROUTE_OPTIONS, context.getHandler());
    if (!own) return next.handle();
    const guard = this.guards.get(own) ?? this.guardWith(own);
    this.guards.set(own, guard);
    return from(this.run(guard, context, next));
  }

  private guardWith(own: object) {
    return new Guard('IdempotencyModule', { ...this.options, ...own }, lazyDynamoDBStore);
  }

  private async run(guard: ReturnType<typeof this.guardWith>, context: ExecutionContext, next: CallHandler) {
    const [request, response] = context.getArgs();
    const server = this.host.httpAdapter;
    const platform = platformOf(server);
    const exchange = await platform.admit(guard, request, response);
    if (!exchange) return afterResponse(response);

    exchange.attempt.operation.refuseInstances();
    request.idempotency = exchange.operationFor(async (respond) => {
      await respond();
      throw new TypeError('`ifConditionFails` must throw, since what it returns would miss the interceptors.');
    });
    const call: HandlerCall = {};
    calls.set(request, call);
    let isOwn = true;
    const held = platform.hold(response, () => isOwn && !exchange.attempt.isIdle);
    const result = resultOf(next);
    await Promise.allSettled([result]);

    if (call.state === 'returned' && !exchange.attempt.isIdle) {
      const respond = async (value: unknown) =>
        held.isOpen && sendResult(server, context.getHandler(), response, value);
      await commitHeld(
        exchange,
        held,
        result.then(respond).then(() => held.ended),
      );
      return afterResponse(response);
    }

    isOwn = false;
    // An interceptor that has answered may not start the handler later.
    call.result ??= Promise.resolve();
    const release = async (error?: unknown) =>
      call.isEntered ? exchange.fail(error) : void (await exchange.attempt.forget());
    const released = call.result.then(() => release(), release);
    // After a timeout the caller need not wait for the handler, but the key does.
    const reply = call.state === 'running' ? undefined : await released;
    if (reply) held.send(reply);
    else if (!held.isOpen) held.letGo();
    return reply ? afterResponse(response) : result;
  }
}
