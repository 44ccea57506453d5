import { REPLAYED_HEADER } from '../../shared/key-header.js';
import { fromJson, toJson } from '../core/json-value.js';
import type { Operation } from '../core/operation.js';
import { createProtocol, type DefaultStore, type Protocol } from '../core/protocol.js';
import { type Attempt, begin, type ResultRules } from '../core/run.js';
import type { Verdict } from '../core/verdict.js';
import { type Call, identify } from './identify.js';
import { checkAppOptions, HTTP_RULES, type HttpOptions } from './options.js';
import { problemReply } from './problem.js';
import { fromStored, isFinalStatus, type Reply, statusOf, toStored, UnstorableBody } from './response.js';

/** The HTTP contract, for every adapter: whose key a request has, whether it runs, and what its caller gets. */
export class Guard<Source, Context, Write> {
  private readonly protocol: Protocol<Write, Context>;
  private readonly rules: ResultRules<unknown> = {
    endingOf: (response) => {
      try {
        if ((this.options.storeWhen ?? isFinalStatus)(statusOf(response), response)) return 'store';
      } catch (error) {
        // The work is done, so this error must not drop its writes and run it again.
        console.error('Option "storeWhen" threw, so the response is not stored.', error);
      }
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
    return (async () => handle(exchange))().then((response) => exchange.finish(response), exchange.failOrRethrow);
  }

  /** The first half of `run`, for adapters that do not call the handler themselves. After a reply it must not run. */
  async begin(call: Call<Source, Context>): Promise<Exchange<Write> | Reply> {
    const { options, protocol } = this;
    const identity = await identify(call, options, protocol.ignored, this.marksOf);
    if (identity && 'code' in identity) {
      await protocol.report({ outcome: 'rejected', code: identity.code, tookOver: false }, call.context);
      return problemReply(identity, options.problemMembers);
    }
    const replyTo = (verdict: Verdict<unknown>): Reply => {
      if (verdict.kind === 'result') return { kind: 'reply', response: verdict.result };
      if (verdict.kind === 'replay') {
        const response = fromStored(fromJson(verdict.response), call.request);
        return { kind: 'reply', response, addedHeaders: { [REPLAYED_HEADER]: 'true' } };
      }
      const { code, error } = verdict;
      const detail = error instanceof UnstorableBody ? `${verdict.detail} ${error.message}` : verdict.detail;
      const mismatch = code === 'idempotency_key_reused' && identity?.mismatch;
      return problemReply({ ...verdict, detail, ...mismatch }, options.problemMembers);
    };
    const attempt = await begin(protocol, identity, call, this.rules);
    return attempt.kind === 'attempt' ? new Exchange(attempt, this.rules, replyTo) : replyTo(attempt);
  }
}

/** Permission to run the handler. The adapter ends it with one of `finish`, `fail`, `abandon` and `attempt.forget`. */
export class Exchange<Write> {
  readonly kind = 'exchange';

  constructor(
    readonly attempt: Attempt<unknown, Write>,
    private readonly rules: ResultRules<unknown>,
    private readonly replyTo: (verdict: Verdict<unknown>) => Reply,
  ) {}

  /** The operation for a handler whose `ifConditionFails` responds in its framework's way, which `toNeutral` translates. */
  operationFor<Result>(toNeutral: (respond: () => Result | Promise<Result>) => unknown): Operation<Result, Write> {
    const { operation } = this.attempt;
    const queue = operation.write;
    operation.write = (action, options) => {
      const respond = options?.ifConditionFails;
      queue(action, respond && { ifConditionFails: (current) => toNeutral(() => respond(current) as Result) });
    };
    return operation;
  }

  /** Whether `finish` would store the response. If not, it would free the key, and so the handler must be over. */
  willStore(response: unknown): boolean {
    return this.rules.endingOf(response) === 'store';
  }

  /** Commits the response with the writes, or frees the key. */
  async finish(response: unknown): Promise<Reply> {
    if (!this.attempt.isIdle) return this.replyTo(await this.attempt.finish(response));
    // There is nothing to commit, and so nothing to ask `storeWhen`.
    await this.attempt.fail(undefined);
    return { kind: 'reply', response };
  }

  /** For a handler that threw: drops the writes and frees the key. A reply, if there is one, replaces the error. */
  async fail(error?: unknown): Promise<Reply | undefined> {
    const verdict = await this.attempt.fail(error);
    return verdict && this.replyTo(verdict);
  }

  readonly failOrRethrow = async (error: unknown): Promise<Reply> => (await this.fail(error)) ?? Promise.reject(error);

  /** Drops the writes and leaves the key, if there is one, to its lease, because the handler may still be running. */
  async abandon(): Promise<Reply> {
    return this.attempt.isIdle ? this.finish(undefined) : this.replyTo(await this.attempt.abandon());
  }
}

/** A request that already holds its key would meet its own lease, and get a 409 every time. */
export function refuseSecondPass(earlier: Pick<Operation<never, never>, 'tenant'> | undefined): void {
  if (earlier?.tenant === undefined) return;
  throw new TypeError('idempotency(): this request passes through it twice. Put it on the app or on the route.');
}
