import { once } from 'node:events';
import { request } from 'node:http';
import { buffer } from 'node:stream/consumers';

/** One request, with no header added and no body unpacked, as `fetch` would. An undefined header is left out. */
export async function sendRaw(url, { method = 'POST', headers = {}, body, signal } = {}) {
  const given = Object.entries(headers).filter(([, value]) => value !== undefined);
  const outgoing = request(url, { method, headers: Object.fromEntries(given), signal, agent: false });
  const [response] = await once(outgoing.end(body), 'response');
  const bytes = await buffer(response);
  const text = bytes.toString();
  const isProblem = response.headers['content-type'] === 'application/problem+json';
  return {
    status: response.statusCode,
    headers: response.headers,
    trailers: response.trailers,
    bytes,
    text,
    problem: isProblem ? JSON.parse(text) : undefined,
    replayed: response.headers['idempotent-replayed'] === 'true',
  };
}

/** A multipart body, under a new boundary each time. */
export async function multipart(fields) {
  const form = new FormData();
  for (const [name, value] of fields) form.append(name, value);
  const encoded = new Response(form);
  return {
    headers: { 'content-type': encoded.headers.get('content-type') },
    body: Buffer.from(await encoded.arrayBuffer()),
  };
}
