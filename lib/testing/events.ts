import { randomUUID } from 'node:crypto';
import type { APIGatewayProxyEventV2WithJWTAuthorizer, Context } from 'aws-lambda';
import { type IdempotencyContext, splitAt } from '../idempotency/internal.js';

/** A Lambda context whose time runs out `timeoutMs` from now. Typed as Middy types a handler's context. */
export function lambdaContext(timeoutMs = 10_000): IdempotencyContext {
  const deadlineMs = Date.now() + timeoutMs;
  const context: Partial<Context> = {
    functionName: 'test',
    awsRequestId: randomUUID(),
    getRemainingTimeInMillis: () => deadlineMs - Date.now(),
  };
  return context as IdempotencyContext;
}

export interface HttpEventOptions {
  readonly key?: string;
  /** Sent as JSON unless it is a string. */
  readonly body?: unknown;
  /** @default 'POST' */
  readonly method?: string;
  /** May have a query. @default '/' */
  readonly path?: string;
  readonly headers?: Readonly<Record<string, string>>;
  /** The subject of the caller's JWT. @default 'test' */
  readonly user?: string;
}

const HOST = 'api.example';

/** A complete HTTP API event from a caller whom a JWT authorizer has let through. */
export function httpEvent(options: HttpEventOptions = {}): APIGatewayProxyEventV2WithJWTAuthorizer {
  const { key, body, method = 'POST', user = 'test' } = options;
  const [path, query] = splitAt('?', options.path ?? '/');
  const parameters = new URLSearchParams(query);
  const routeKey = `${method} ${path}`;
  const domainName = options.headers?.host ?? HOST;
  const now = new Date();
  const [, day, month, year, clock] = now.toUTCString().split(' ');
  return {
    version: '2.0',
    routeKey,
    rawPath: path,
    rawQueryString: query,
    ...(query && {
      queryStringParameters: Object.fromEntries(
        [...parameters.keys()].map((name) => [name, parameters.getAll(name).join(',')]),
      ),
    }),
    headers: {
      'content-type': 'application/json',
      ...(key !== undefined && { 'idempotency-key': key }),
      ...options.headers,
    },
    requestContext: {
      accountId: '123456789012',
      apiId: 'test',
      authorizer: {
        principalId: '',
        integrationLatency: 0,
        jwt: { claims: { iss: 'https://issuer.example', sub: user }, scopes: [] },
      },
      domainName,
      domainPrefix: domainName.replace(/\..*/, ''),
      http: { method, path, protocol: 'HTTP/1.1', sourceIp: '192.0.2.1', userAgent: 'test' },
      requestId: randomUUID(),
      routeKey,
      stage: '$default',
      time: `${day}/${month}/${year}:${clock} +0000`,
      timeEpoch: now.getTime(),
    },
    body: typeof body === 'string' ? body : JSON.stringify(body),
    isBase64Encoded: false,
  };
}
