import type { KeyValue, TenantValue } from '../core/key.js';
import type { ProtocolOptions } from '../core/protocol.js';
import { FLAG, FUNCTION, isText, type Rule, TEXT } from '../core/rules.js';
import { TABLE_RULES, type TableOptions } from '../table-options.js';
import type { ProblemFacts } from './problem.js';
import { UNNAMED } from './scope.js';

type TenantOption<Source, Context> =
  'global' | ((source: Source, context: Context) => TenantValue | Promise<TenantValue>);

/** The options of every HTTP adapter. `Source` and `Context` are what the adapter's framework gives a handler. */
export interface HttpOptions<Source, Context, Write> extends ProtocolOptions<Write, Context>, TableOptions {
  /**
   * Whom a key belongs to: the same on every retry, and never taken from what the caller can forge. `'global'` lets
   * all callers share their keys and responses.
   * @default on Lambda, the account, identity, subject or principal in the authorizer's context
   */
  readonly tenant?: TenantOption<Source, Context>;
  /**
   * Gives this service keys of its own in a store that it shares. Setting or changing it forgets the service's keys.
   * @default on Lambda, a key that another service has used gets a 422
   */
  readonly name?: string;
  /**
   * Which methods take keys. Requests with any other run every time.
   * @default POST and PATCH need a key, and PUT and DELETE may have one
   */
  readonly methods?: readonly string[];
  /** @default 'Idempotency-Key' */
  readonly header?: string;
  /** Takes the key from the request instead of a header. */
  readonly key?: (source: Source) => KeyValue | Promise<KeyValue>;
  /**
   * Whether a request without a key is rejected. If not, it runs every time that it is sent.
   * @default true
   */
  readonly required?: boolean;
  /**
   * Which responses are stored. After any other, the same request runs again, unless its writes were made.
   * @default isFinalStatus
   */
  readonly storeWhen?: (status: number, response: unknown) => boolean;
  /** More members for the problem responses that the library itself gives. */
  readonly problemMembers?: (problem: ProblemFacts) => Readonly<Record<string, unknown>> | undefined;
}

/** The options of an adapter that runs behind no gateway, so that only the app knows who it is and who is calling. */
export interface AppOptions<Source, Context, Write> extends HttpOptions<Source, Context, Write> {
  readonly name: string;
  readonly tenant: TenantOption<Source, Context>;
}

const isToken = (value: unknown) => isText(value) && /^[\w!#$%&'*+.^`|~-]+$/.test(value);

const isFieldPath = (value: unknown) => isText(value) && /^(body|query)(\.|$)/.test(value);

export const HTTP_RULES: Record<string, Rule> = {
  ...TABLE_RULES,
  tenant: ["a function or 'global'", (value) => value === 'global' || typeof value === 'function'],
  name: TEXT,
  methods: [
    "an array such as ['POST', 'PUT']",
    (value) => Array.isArray(value) && value.length > 0 && value.every(isToken),
  ],
  ignoreFields: [
    'an array of dotted paths that start with "body." or "query."',
    (value) => Array.isArray(value) && value.every(isFieldPath),
  ],
  header: [
    'the name of a header, and cannot go with "key", which replaces it',
    (value, options) => isToken(value) && Object(options).key === undefined,
  ],
  key: FUNCTION,
  required: FLAG,
  storeWhen: FUNCTION,
  problemMembers: FUNCTION,
};

export function checkAppOptions(caller: string, { tenant, name }: { tenant?: unknown; name?: unknown } = {}): void {
  if (tenant === undefined) {
    throw new TypeError(
      `${caller}: option "tenant" is required. Give a function that says who is calling, or 'global' to let all callers share their keys and responses.`,
    );
  }
  if (name === undefined) {
    throw new TypeError(
      `${caller}: option "name" is required. Give a new service a name such as 'orders'. If this service has already run without one, give '${UNNAMED}', which keeps its keys.`,
    );
  }
}
