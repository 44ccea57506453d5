import { checkedStore } from './checked-store.js';
import { logError } from './errors.js';
import type { OutcomeReport } from './operation.js';
import { ResponseCache } from './response-cache.js';
import { between, checkOptions, FLAG, FUNCTION, isText, type Rule } from './rules.js';
import type { Store } from './store.js';
import { TTL_SECONDS } from './times.js';

/** The options that every adapter takes. */
export interface ProtocolOptions<Write, Context> {
  /**
   * Where keys live.
   * @default DynamoDB
   */
  readonly store?: Store<Write>;
  /**
   * How long a stored response is replayed.
   * @default 86400
   */
  readonly ttlSeconds?: number;
  /** Dotted paths that do not count when two requests are compared. `*` stands for any member or array item. */
  readonly ignoreFields?: readonly string[];
  /**
   * How long a duplicate waits for the running request before it is rejected. At most half the invocation's time.
   * @default 0
   */
  readonly waitMs?: number;
  /**
   * Never run a key again after an attempt whose effect is unknown.
   * @default false
   */
  readonly atMostOnce?: boolean;
  /**
   * The handler's only effects are its `write`s. They, the acquire and the response then take one call together, and
   * the handler also runs for duplicates, whose writes are dropped.
   * @default false
   */
  readonly writesOnly?: [Write] extends [never] ? false : boolean;
  /**
   * How many recent small responses to replay from memory.
   * @default 0
   */
  readonly cacheSize?: number;
  /**
   * Where there is no Lambda deadline, how long a key stays in use after its process died. A living one renews it.
   * @default 30, or 30 days for a durable execution
   */
  readonly leaseSeconds?: number;
  /** Called once for each request. What it throws is logged and changes no response. */
  readonly onOutcome?: (report: OutcomeReport, context: Context | undefined) => unknown;
}

/** Checked options, with their defaults. */
export type Protocol<Write, Context = never> = ReturnType<typeof createProtocol<Write, Context>>;

/** Makes the store for an adapter that is given none, from that adapter's options. */
export type DefaultStore = (options: object) => Store<unknown>;

const PROTOCOL_RULES: Record<keyof ProtocolOptions<never, never>, Rule> = {
  store: ['a store, such as redisStore(client)', (value) => typeof Object(value).put === 'function'],
  ttlSeconds: between(1, TTL_SECONDS.max),
  ignoreFields: ['an array of dotted paths', (value) => Array.isArray(value) && value.every(isText)],
  waitMs: between(0, 900_000),
  atMostOnce: FLAG,
  writesOnly: FLAG,
  cacheSize: between(0, 1_000_000),
  leaseSeconds: between(1, 366 * 86400),
  onOutcome: FUNCTION,
};

/** Checks every option, the adapter's own included. */
export function createProtocol<Write, Context>(
  caller: string,
  options: ProtocolOptions<Write, Context>,
  ownRules: Record<string, Rule>,
  defaultStore: DefaultStore,
) {
  checkOptions(caller, options, { ...PROTOCOL_RULES, ...ownRules });
  const { ttlSeconds = TTL_SECONDS.default, waitMs = 0, atMostOnce = false, writesOnly = false, onOutcome } = options;
  const store = checkedStore(options.store ?? (defaultStore(options) as Store<Write>));
  if (writesOnly && atMostOnce) {
    throw new TypeError(`${caller}: option "atMostOnce" cannot go with "writesOnly", which runs every duplicate.`);
  }
  if (writesOnly && !store.transact) throw new TypeError(`${caller}: option "writesOnly" needs a store with writes.`);

  return {
    store,
    ttlMs: ttlSeconds * 1000,
    cache: options.cacheSize ? new ResponseCache(options.cacheSize) : undefined,
    ignored: (options.ignoreFields ?? []).map((path) => path.split('.')),
    waitMs,
    atMostOnce,
    writesOnly,
    leaseMs: options.leaseSeconds && options.leaseSeconds * 1000,
    async report(report: OutcomeReport, context: Context | undefined): Promise<void> {
      const { code, error, operationId } = report;
      const what =
        code === 'idempotency_result_not_stored' ? 'The result could not be stored.' : 'The idempotency store failed.';
      if (error) logError(what, operationId, error);
      try {
        if (onOutcome) await onOutcome(report, context);
      } catch (error) {
        console.error(`${caller}: onOutcome threw`, error);
      }
    },
  };
}
