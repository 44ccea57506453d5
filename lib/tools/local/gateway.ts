import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { ROUTES, type Route, type RouteName, routeKeyOf } from '../../api/contract/definition.js';
import { json, problem } from '../../api/contract/responses.js';
import type { HttpResponse } from '../../idempotency/internal.js';
import { Deadline } from '../../shared/deadline.js';
import type { LocalFunction } from './local-function.js';
import { logError } from './log.js';
import { findRoute } from './routes.js';

export const LOCAL_ACCOUNT = '000000000000';

const MAX_PAYLOAD_BYTES = 6 * 1024 * 1024;
const INTEGRATION_TIMEOUT_MS = 29_000;

type ApiRoute = Route & { readonly name: RouteName };

const API_ROUTES: readonly ApiRoute[] = (Object.keys(ROUTES) as RouteName[]).map((name) => ({ ...ROUTES[name], name }));

export const routeOf = (method: string | undefined, path: string) => findRoute(API_ROUTES, method, path);

/** The gateway's own errors are not problem documents, here as on AWS. */
export const gatewayError = (status: number, message: string): HttpResponse => json(status, { message });

/** Stands in for the gateway's authorizer: the bearer token is taken for the tenant's name, unchecked. */
function authorizerFor(tenantName: string, tenantSetting: string | undefined) {
  if (tenantSetting === 'role') {
    const role = encodeURIComponent(tenantName);
    const userArn = `arn:aws:sts::${LOCAL_ACCOUNT}:assumed-role/${role}/local`;
    return { iam: { accountId: LOCAL_ACCOUNT, userArn, userId: `${role}:local` } };
  }
  const claim = /^claim:(.+)$/.exec(tenantSetting ?? '')?.[1] ?? 'sub';
  return { jwt: { claims: { iss: 'local', sub: tenantName, [claim]: tenantName } } };
}

/** Does what an HTTP API does: turns the request into a version 2.0 event, and the function's result into a response. */
export async function forward(
  request: IncomingMessage,
  target: { route: ApiRoute; pathParameters: object; path: string; query: string },
  localFunction: LocalFunction,
  tenantSetting: string | undefined,
): Promise<HttpResponse> {
  const { route, path, query, pathParameters } = target;
  const body = await readBody(request);
  if (!body) return problem('request_too_large', { detail: `The body is over ${MAX_PAYLOAD_BYTES} bytes.` });
  const tenantName = /^Bearer +(\S.*)$/i.exec(request.headers.authorization ?? 'Bearer local')?.[1];
  if (route.scope && !tenantName) return gatewayError(401, 'Send "Authorization: Bearer <any tenant name>", or none.');

  const isBase64Encoded = !isUtf8(body);
  const event = {
    version: '2.0',
    routeKey: routeKeyOf(route.name),
    rawPath: path,
    rawQueryString: query,
    headers: Object.fromEntries(Object.entries(request.headersDistinct).map(([name, all]) => [name, all?.join(',')])),
    pathParameters,
    requestContext: {
      requestId: randomUUID(),
      http: { method: route.method, path },
      authorizer: route.scope && tenantName ? authorizerFor(tenantName, tenantSetting) : undefined,
    },
    body: body.length > 0 ? body.toString(isBase64Encoded ? 'base64' : 'utf8') : undefined,
    isBase64Encoded,
  };

  const deadline = Deadline.of().within(INTEGRATION_TIMEOUT_MS);
  const result = await deadline.bound(() => localFunction.invoke(event)).catch(() => 'late' as const);
  if (result === 'late') return gatewayError(503, 'Service Unavailable');
  if (result === 'throttled') return gatewayError(429, 'Too Many Requests');
  if ('value' in result) return result.value as HttpResponse;
  const { requestId } = event.requestContext;
  logError({ function: route.name, gatewayRequestId: requestId, ...result });
  return gatewayError(500, 'Internal Server Error');
}

/** Nothing if it is too large. It is read to its end even so, or the sender would see a reset and not the response. */
async function readBody(request: IncomingMessage): Promise<Buffer | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request) {
    bytes += chunk.length;
    if (bytes <= MAX_PAYLOAD_BYTES) chunks.push(chunk);
  }
  return bytes <= MAX_PAYLOAD_BYTES ? Buffer.concat(chunks) : undefined;
}
