import { checkedStore } from './checked-store.js';
import type { Policy } from './decide.js';
import { logError } from './errors.js';
import type { IgnoredPaths } from './fingerprint.js';
import type { OutcomeReport } from './operation.js';
import { ResponseCache } from './response-cache.js';
import { between, checkOptions, FLAG, FUNCTION, isText, type Rule, withMethod } from './rules.js';
import type { Store } from './store.js';
import { TTL_SECONDS } from './times.js';
import { withoutRecords } from './unkeyed.js';

export interface StoreOptions<Write> {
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
}

/** The options that every adapter takes. */
export interface ProtocolOptions<Write, Context> extends StoreOptions<Write> {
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
export interface Settings<Write> extends Policy {
  readonly store: Store<Write>;
  readonly cache: ResponseCache | undefined;
  readonly ignored: IgnoredPaths;
  readonly waitMs: number;
  readonly writesOnly: boolean;
  readonly leaseMs: number | undefined;
}

export interface Protocol<Write, Context> extends Settings<Write> {
  /** The settings for a request without a key. */
  readonly unkeyed: Settings<Write>;
  report(report: OutcomeReport, context: Context | undefined): Promise<void>;
}

/** Makes the store for an adapter that is given none, from that adapter's options. */
export type DefaultStore = (options: object) => Store<unknown>;

export const STORE_RULES: Record<keyof StoreOptions<never>, Rule> = {
  store: withMethod('a store, such as redisStore(client)', 'put'),
  ttlSeconds: between(1, TTL_SECONDS.max),
};

const PROTOCOL_RULES: Record<keyof ProtocolOptions<never, never>, Rule> = {
  ...STORE_RULES,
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
): Protocol<Write, Context> {
  checkOptions(caller, options, { ...PROTOCOL_RULES, ...ownRules });
  const { atMostOnce = false, writesOnly = false, onOutcome } = options;
  const { store, ttlMs } = openStore(options, defaultStore);
  if (writesOnly && atMostOnce) {
    throw new TypeError(`${caller}: option "atMostOnce" cannot go with "writesOnly", which runs every duplicate.`);
  }
  if (writesOnly && !store.transact) throw new TypeError(`${caller}: option "writesOnly" needs a store with writes.`);

  const settings = {
    store,
    ttlMs,
    cache: options.cacheSize ? new ResponseCache(options.cacheSize) : undefined,
    ignored: (options.ignoreFields ?? []).map((path) => path.split('.')),
    waitMs: options.waitMs ?? 0,
    atMostOnce,
    writesOnly,
    leaseMs: options.leaseSeconds && options.leaseSeconds * 1000,
  };
  return {
    ...settings,
    unkeyed: { ...settings, store: withoutRecords(store), cache: undefined },
    async report(report, context) {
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

export function openStore<Write>(options: StoreOptions<Write>, defaultStore: DefaultStore) {
  const { store = defaultStore(options) as Store<Write>, ttlSeconds = TTL_SECONDS.default } = options;
  return { store: checkedStore(store), ttlMs: ttlSeconds * 1000 };
}
