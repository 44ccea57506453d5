import { KEY_HEADER, readKeyHeader } from '../../shared/key-header.js';
import { timeOfKeyMs } from '../../shared/timed-key.js';
import type { IgnoredPaths } from '../core/fingerprint.js';
import { GLOBAL_TENANT, readKeyValue, readTenant } from '../core/key.js';
import { keyId } from '../core/record.js';
import type { Invocation, KeyedRequest } from '../core/request.js';
import type { HttpOptions } from './options.js';
import { type HttpProblem, USED_WITH_OTHER_SERVICE } from './problem.js';
import type { HttpRequest } from './request.js';
import { fingerprintRequest } from './request-fingerprint.js';
import { httpScopeOf } from './scope.js';

/** One request. `source` and `context` are the framework's own objects, for the user's option functions. */
export interface Call<Source, Context> extends Invocation<Context> {
  readonly request: HttpRequest;
  readonly source: Source;
  readonly context: Context;
}

interface Identity extends KeyedRequest {
  /** What a 422 says, if `matches` has met this same request under another service's key. */
  mismatch?: typeof USED_WITH_OTHER_SERVICE;
}

const NEED_A_KEY = ['POST', 'PATCH'];
const MAY_HAVE_A_KEY = [...NEED_A_KEY, 'PUT', 'DELETE'];
const MAX_SUBJECT_LENGTH = 200;

/** Reads a request's key, tenant and fingerprint, in that order. Nothing means that it runs without a key. */
export async function identify<Source, Context, Write>(
  { request, source, context }: Call<Source, Context>,
  options: HttpOptions<Source, Context, Write>,
  ignored: IgnoredPaths,
  marksOf?: (source: Source, context: Context) => string[],
): Promise<Identity | HttpProblem | undefined> {
  const { name, methods, key, header = KEY_HEADER, required = true, tenant: tenantOf } = options;
  const { method, path } = request;
  if (!(methods ?? MAY_HAVE_A_KEY).some((each) => each.toUpperCase() === method)) return undefined;

  const reading = key ? readKeyValue(await key(source)) : readKeyHeader(request.header(header.toLowerCase()), header);
  if ('code' in reading) {
    const needsKey = required && (methods !== undefined || NEED_A_KEY.includes(method));
    return reading.code === 'idempotency_key_missing' && !needsKey ? undefined : reading;
  }
  const tenant = tenantOf === 'global' ? GLOBAL_TENANT : readTenant(await tenantOf?.(source, context));
  if (tenant === undefined) return { code: 'idempotency_tenant_unknown' };

  const marks = name ? undefined : marksOf?.(source, context);
  const fingerprint = await fingerprintRequest(request, ignored, marks).catch((error: unknown) => {
    // The body is past a limit, or a parser has made it too deep.
    if (error instanceof RangeError) return error;
    throw error;
  });
  if (fingerprint instanceof RangeError) return { code: 'request_too_large', detail: fingerprint.message };

  const identity: Identity = {
    id: keyId(httpScopeOf(name), tenant, reading.key),
    tenant,
    subject: `${method} ${path}`.slice(0, MAX_SUBJECT_LENGTH),
    fingerprint: fingerprint.text,
    matches(stored) {
      const comparison = fingerprint.compareWith(stored.fingerprint);
      if (comparison === 'otherService') identity.mismatch = USED_WITH_OTHER_SERVICE;
      return comparison === 'sameRequest';
    },
    keyTimeMs: timeOfKeyMs(reading.key),
  };
  return identity;
}
