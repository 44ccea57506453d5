import { toJson } from '../../core/json-value.js';
import { functionScopeOf, GLOBAL_TENANT } from '../../core/key.js';
import { createProtocol, type ProtocolOptions } from '../../core/protocol.js';
import { type KeyRepair, keyRepair } from '../../core/repair.js';
import { isText, TEXT } from '../../core/rules.js';
import { httpScopeOf } from '../../http/scope.js';
import { dynamoDBStore } from '../../stores/dynamodb/dynamodb-store.js';
import { TABLE_RULES, type TableOptions } from '../../table-options.js';

type KeysOptions = Pick<ProtocolOptions<unknown, never>, 'store' | 'ttlSeconds'> & TableOptions;

const RULES = { ...TABLE_RULES, name: TEXT };

/** Inspects and repairs the keys of `idempotent()`. Give it that function's `name`, store and `ttlSeconds`. */
export function functionKeys(options: KeysOptions & { readonly name: string }): KeyRepair {
  if (options?.name === undefined) throw new TypeError('functionKeys(): option "name" is required.');
  const protocol = createProtocol('functionKeys()', options, RULES, dynamoDBStore);
  return keyRepair(protocol, functionScopeOf(options.name), (tenant) => tenant ?? GLOBAL_TENANT, toJson);
}

/** A response as every HTTP adapter stores it. */
export interface RepairedResponse {
  readonly statusCode: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string;
  readonly isBase64Encoded?: boolean;
}

/** The same for the keys of any HTTP adapter. The tenant of keys that all callers share is `'global'`. */
export function httpKeys(options: KeysOptions & { readonly name?: string } = {}): KeyRepair<RepairedResponse> {
  const protocol = createProtocol('httpKeys()', options, RULES, dynamoDBStore);
  return keyRepair(protocol, httpScopeOf(options.name), httpTenantOf, serializeResponse);
}

function httpTenantOf(tenant: string | undefined): string {
  if (!isText(tenant)) throw new TypeError("httpKeys(): give the key's tenant, or 'global'.");
  return tenant === 'global' ? GLOBAL_TENANT : tenant;
}

function serializeResponse(response: RepairedResponse): string {
  if (Number.isInteger(response?.statusCode) && typeof (response.body ?? '') === 'string') return toJson(response);
  throw new TypeError('httpKeys(): the result must be { statusCode, headers, body }, with the body as a string.');
}
