import { REPLAYED_HEADER } from '../../shared/key-header.js';
import { fromJson, toJson } from '../core/json-value.js';
import type { Operation } from '../core/operation.js';
import { createProtocol, type DefaultStore, type Protocol } from '../core/protocol.js';
import { begin, type ResultRules } from '../core/run.js';
import type { Verdict } from '../core/verdict.js';
import { type Call, identify } from './identify.js';
import { checkAppOptions, HTTP_RULES, type HttpOptions } from './options.js';
import { problemReply } from './problem.js';
import type { HttpRequest } from './request.js';
import { fromStored, isFinalStatus, type Reply, statusOf, toStored, UnstorableBody } from './response.js';

/** Permission to run the handler. The adapter ends it with one of `finish`, `fail`, `abandon` and `forget`. */
export interface Exchange<Write> {
  readonly kind: 'exchange';
  readonly operation: Operation<unknown, Write>;
  /** Whether there is neither a key nor a write, so that the response need not wait for a commit. */
  isIdle(): boolean;
  /** Whether `finish` would store the response. If not, it would free the key, and so the handler must be over. */
  willStore(response: unknown): boolean;
  /** Forgets the writes, and renews the lease no more. */
  discard(): void;
  /** Commits the response with the writes, or frees the key. */
  finish(response: unknown): Promise<Reply>;
  /** For a handler that threw: drops the writes and frees the key. A reply, if there is one, replaces the error. */
  fail(error: unknown): Promise<Reply | undefined>;
  /** Drops the writes and leaves the key to its lease, because the handler may still be running. */
  abandon(): Promise<Reply>;
  /** For a request that reached no handler: any request may now take the key. */
  forget(): Promise<void>;
}

/** The HTTP contract, for every adapter: whose key a request has, whether it runs, and what its caller gets. */
export class Guard<Source, Context, Write> {
  private readonly protocol: Protocol<Write, Context>;
  private readonly rules: ResultRules<unknown> = {
    endingOf: (response) => {
      if (this.willStore(response)) return 'store';
      return statusOf(response) < 400 ? 'succeeded' : 'interrupted';
    },
    serialize: (response) => toJson(toStored(response)),
  };

  /** Only Lambda gives `marksOf`, which tells services apart, and so only there may `name` be left out. */
  constructor(
    caller: string,
    private readonly options: HttpOptions<Source, Context, Write>,
    defaultStore: DefaultStore,
    private readonly marksOf?: (source: Source, context: Context) => string[],
  ) {
    if (!marksOf) checkAppOptions(caller, options);
    this.protocol = createProtocol(caller, options, HTTP_RULES, defaultStore);
  }

  /** Calls the handler if the request is to run, and waits for it. Rethrows its error unless a reply replaces that. */
  async run(call: Call<Source, Context>, handle: (exchange: Exchange<Write>) => unknown): Promise<Reply> {
    const exchange = await this.begin(call);
    if (exchange.kind === 'reply') return exchange;
    let response: unknown;
    try {
      response = await handle(exchange);
    } catch (error) {
      return failWith(exchange, error);
    }
    return exchange.finish(response);
  }

  /** The first half of `run`, for adapters that do not call the handler themselves. After a reply it must not run. */
  async begin(call: Call<Source, Context>): Promise<Exchange<Write> | Reply> {
    const identity = await identify(call, this.options, this.protocol.ignored, this.marksOf);
    if (identity && 'code' in identity) {
      await this.protocol.report({ outcome: 'rejected', code: identity.code, tookOver: false }, call.context);
      return problemReply(identity, this.options.problemMembers);
    }
    const reply = (verdict: Verdict<unknown>) => this.replyTo(verdict, call.request, identity?.mismatch);

    const attempt = await begin(this.protocol, identity, call, this.rules);
    if (attempt.kind !== 'attempt') return reply(attempt);
    const finish = async (response: unknown): Promise<Reply> => {
      if (!attempt.isIdle) return reply(await attempt.finish(response));
      // There is nothing to commit, and so nothing to ask `storeWhen`.
      await attempt.fail(undefined);
      return { kind: 'reply', response };
    };
    return {
      kind: 'exchange',
      operation: attempt.operation,
      isIdle: () => attempt.isIdle,
      willStore: (response) => this.willStore(response),
      discard: () => attempt.discard(),
      finish,
      async fail(error) {
        const verdict = await attempt.fail(error);
        return verdict && reply(verdict);
      },
      // Without a key there is no lease to wait for.
      abandon: async () => (attempt.isIdle ? finish(undefined) : reply(await attempt.abandon())),
      forget: () => attempt.forget(),
    };
  }

  private willStore(response: unknown): boolean {
    const { storeWhen = isFinalStatus } = this.options;
    try {
      return storeWhen(statusOf(response), response);
    } catch (error) {
      // The work is done, so this error must not drop its writes and run it again.
      console.error('Option "storeWhen" threw, so the response is not stored.', error);
      return false;
    }
  }

  private replyTo(verdict: Verdict<unknown>, request: HttpRequest, mismatch: object | undefined): Reply {
    if (verdict.kind === 'result') return { kind: 'reply', response: verdict.result };
    if (verdict.kind === 'replay') {
      const response = fromStored(fromJson(verdict.response), request);
      return { kind: 'reply', response, addedHeaders: { [REPLAYED_HEADER]: 'true' } };
    }
    const { code, error } = verdict;
    const detail = error instanceof UnstorableBody ? `${verdict.detail} ${error.message}` : verdict.detail;
    const problem = { ...verdict, detail, ...(code === 'idempotency_key_reused' && mismatch) };
    return problemReply(problem, this.options.problemMembers);
  }
}

/** The operation for a handler whose `ifConditionFails` responds in its framework's way, which `toNeutral` translates. */
export function operationFor<Result, Write>(
  { operation }: Exchange<Write>,
  toNeutral: (respond: () => Result | Promise<Result>) => Promise<unknown>,
): Operation<Result, Write> {
  const queue = operation.write;
  const write: Operation<Result, Write>['write'] = (action, options) => {
    const respond = options?.ifConditionFails;
    queue(action, respond && { ifConditionFails: (current) => toNeutral(() => respond(current)) });
  };
  return Object.assign(operation, { write });
}

/** A request that already holds its key would meet its own lease, and get a 409 every time. */
export function refuseSecondPass(earlier: Pick<Operation<never, never>, 'tenant'> | undefined): void {
  if (earlier?.tenant === undefined) return;
  throw new TypeError('idempotency(): this request passes through it twice. Put it on the app or on the route.');
}

/** Frees the key after the handler's error, and rethrows the error unless a reply replaces it. */
export async function failWith<Write>(exchange: Exchange<Write>, error: unknown): Promise<Reply> {
  const reply = await exchange.fail(error);
  if (!reply) throw error;
  return reply;
}
