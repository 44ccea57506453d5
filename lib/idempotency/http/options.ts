import { type KeyValue, type TenantValue, UNNAMED } from '../core/key.js';
import type { ProtocolOptions } from '../core/protocol.js';
import { FLAG, FUNCTION, isText, type Rule, TEXT } from '../core/rules.js';
import { TABLE_RULES, type TableOptions } from '../table-options.js';

export type TenantOption<Source, Context> =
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
}

export interface GuardOptions<Source, Context, Write> extends HttpOptions<Source, Context, Write> {
  readonly tenant: TenantOption<Source, Context>;
}

/** The options of an adapter that runs behind no gateway, so that only the app knows who it is and who is calling. */
export interface AppOptions<Source, Context, Write> extends GuardOptions<Source, Context, Write> {
  readonly name: string;
}

const isToken = (value: unknown) => isText(value) && /^[\w!#$%&'*+.^`|~-]+$/.test(value);

export const HTTP_RULES: Record<
  Exclude<keyof HttpOptions<never, never, never>, keyof ProtocolOptions<never, never>>,
  Rule
> = {
  ...TABLE_RULES,
  tenant: ["a function or 'global'", (value) => value === 'global' || typeof value === 'function'],
  name: TEXT,
  methods: [
    "an array such as ['POST', 'PUT']",
    (value) => Array.isArray(value) && value.length > 0 && value.every(isToken),
  ],
  header: ["a header's name", isToken],
  key: FUNCTION,
  required: FLAG,
  storeWhen: FUNCTION,
};

export function checkCombinations(
  caller: string,
  { tenant, name, key, header, ignoreFields }: { readonly [Name in keyof HttpOptions<never, never, never>]: unknown },
  needsName: boolean,
): void {
  if (tenant === undefined) {
    throw new TypeError(
      `${caller}: option "tenant" is required. Give a function that says who is calling, or 'global' to let all callers share their keys and responses.`,
    );
  }
  if (needsName && name === undefined) {
    throw new TypeError(
      `${caller}: option "name" is required. Give a new service a name such as 'orders'. If this service has already run without one, give '${UNNAMED}', which keeps its keys.`,
    );
  }
  if (key && header) throw new TypeError(`${caller}: option "key" replaces "header". Give only one of them.`);
  const strayPath = Array.isArray(ignoreFields) && ignoreFields.find((path) => !/^(body|query)(\.|$)/.test(path));
  if (strayPath) {
    throw new TypeError(`${caller}: "${strayPath}" in option "ignoreFields" must start with "body." or "query.".`);
  }
}
