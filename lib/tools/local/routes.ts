import { readFile } from 'node:fs/promises';
import type { HttpResponse } from '../../idempotency/internal.js';
import { packagePath } from '../../shared/package-files.js';

/** A route that only the local runner has. Its path may hold parameters such as `{id}`. */
export interface LocalRoute {
  readonly method: 'GET' | 'POST';
  readonly path: string;
  /** Takes the parameters of the path and of the query. */
  respond(parameters: Record<string, string>): Promise<HttpResponse>;
}

const CONTENT_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'";

export const page = (type: string, body: string): HttpResponse => ({
  statusCode: 200,
  headers: { 'Content-Type': `${type}; charset=utf-8`, 'Content-Security-Policy': CONTENT_POLICY },
  body,
});

export const fileAt = (path: string, type: string, name = path): LocalRoute => ({
  method: 'GET',
  path,
  respond: async () => page(type, await readFile(packagePath('dist', name), 'utf8')),
});

export function findRoute<Route extends Pick<LocalRoute, 'method' | 'path'>>(
  routes: readonly Route[],
  method: string | undefined,
  path: string,
) {
  for (const route of routes.filter((each) => each.method === method)) {
    const pattern = route.path.replaceAll('.', '\\.').replace(/\{(\w+)\}/g, '(?<$1>[^/]+)');
    const match = new RegExp(`^${pattern}$`).exec(path);
    if (match) return { route, pathParameters: { ...match.groups } };
  }
  return undefined;
}
