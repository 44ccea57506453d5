import { toJson } from '../../core/json-value.js';
import { functionScopeOf, GLOBAL_TENANT, httpScopeOf } from '../../core/key.js';
import { openStore, STORE_RULES, type StoreOptions } from '../../core/protocol.js';
import { type KeyRepair, keyRepair } from '../../core/repair.js';
import { checkOptions, isText, TEXT } from '../../core/rules.js';
import { dynamoDBStore } from '../../stores/dynamodb/dynamodb-store.js';
import { TABLE_RULES, type TableOptions } from '../../table-options.js';

const RULES = { ...STORE_RULES, ...TABLE_RULES, name: TEXT };

/** Inspects and repairs the keys of `idempotent()`. Give it that function's `name`, store and `ttlSeconds`. */
export function functionKeys(options: StoreOptions<unknown> & TableOptions & { readonly name: string }): KeyRepair {
  if (options?.name === undefined) throw new TypeError('functionKeys(): option "name" is required.');
  checkOptions('functionKeys()', options, RULES);
  return keyRepair({
    ...openStore(options, dynamoDBStore),
    scope: functionScopeOf(options.name),
    tenantOf: (tenant) => tenant ?? GLOBAL_TENANT,
    serialize: toJson,
  });
}

/** A response as every HTTP adapter stores it. */
export interface RepairedResponse {
  readonly statusCode: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string;
  readonly isBase64Encoded?: boolean;
}

/** The same for the keys of any HTTP adapter. The tenant of keys that all callers share is `'global'`. */
export function httpKeys(
  options: StoreOptions<unknown> & TableOptions & { readonly name?: string } = {},
): KeyRepair<RepairedResponse> {
  checkOptions('httpKeys()', options, RULES);
  return keyRepair({
    ...openStore(options, dynamoDBStore),
    scope: httpScopeOf(options.name),
    tenantOf(tenant) {
      if (!isText(tenant)) throw new TypeError("httpKeys(): give the key's tenant, or 'global'.");
      return tenant === 'global' ? GLOBAL_TENANT : tenant;
    },
    serialize(response) {
      if (Number.isInteger(response?.statusCode) && typeof (response.body ?? '') === 'string') return toJson(response);
      throw new TypeError('httpKeys(): the result must be { statusCode, headers, body }, with the body as a string.');
    },
  });
}
