import { type Authorization, authorize, describe } from '../../client/internal.js';
import { KEY_HEADER } from '../../shared/key-header.js';
import { UserError } from '../../shared/user-error.js';
import { countIn } from './bodies.js';
import type { Endpoint } from './probe.js';
import { type Reply, statusOf } from './replies.js';

const REQUEST_TIMEOUT_MS = 35_000;

interface Target {
  readonly url: URL;
  readonly effectsUrl?: URL;
  readonly headers?: Headers;
  readonly authorization: Authorization;
}

export function httpEndpoint({ url, effectsUrl, headers = new Headers(), authorization }: Target): Endpoint {
  async function post(key: string | undefined, body: string): Promise<Reply> {
    const keyed = new Headers(headers);
    if (!keyed.has('Content-Type')) keyed.set('Content-Type', 'application/json');
    if (key !== undefined) keyed.set(KEY_HEADER, key);
    const request = { method: 'POST', url, headers: keyed, body };
    return send(url, { method: 'POST', headers: await authorize(request, authorization), body });
  }

  async function countAt(source: URL): Promise<number> {
    // The endpoint's credentials are not for another origin.
    const request = { method: 'GET', url: source, headers, body: undefined };
    const reply = await send(source, {
      headers: source.origin === url.origin ? await authorize(request, authorization) : {},
      cache: 'no-store',
    });
    const count = reply.status === 200 ? countIn(String(reply.body)) : undefined;
    if (count !== undefined) return count;
    const saw = `${statusOf(reply)} ${String(reply.body).slice(0, 100)}`;
    throw new UserError(`--effects must give a count, such as 7 or {"count": 7}, but gave ${saw}`);
  }

  return { post, countEffects: effectsUrl && (() => countAt(effectsUrl)) };
}

async function send(url: URL, init: RequestInit): Promise<Reply> {
  try {
    const response = await fetch(url, { ...init, redirect: 'manual', signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    return { status: response.status, headers: response.headers, body: Buffer.from(await response.arrayBuffer()) };
  } catch (error) {
    return { status: 0, headers: new Headers(), body: Buffer.from(describe(error)) };
  }
}
