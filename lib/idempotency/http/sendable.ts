// The neutral response to and from the header lists and bytes of a server that is not Lambda.
import type { OutgoingHttpHeaders } from 'node:http';
import { bytesIn, isProxyResponse, type ProxyResponse, type Reply, UnstorableBody } from './response.js';

// These describe one connection or one moment. The server that sends a replay sets its own.
const TRANSPORT_HEADERS = new Set(['connection', 'content-length', 'date', 'keep-alive', 'transfer-encoding']);

/** The handler's own headers: those that it did not inherit unchanged from earlier middleware. Names are in lower case. */
export function ownHeaders(all: Readonly<OutgoingHttpHeaders>, inherited: Readonly<OutgoingHttpHeaders>) {
  const headers: Record<string, string> = {};
  let multiValueHeaders: Record<string, string[]> | undefined;
  for (const name in all) {
    const header = all[name];
    const outer = inherited[name];
    if (header === undefined || TRANSPORT_HEADERS.has(name)) continue;
    if (outer !== undefined && String(header) === String(outer)) continue;
    let values = Array.isArray(header) ? header.map(String) : [String(header)];
    if (name === 'set-cookie') values = values.filter((cookie) => ![outer].flat().includes(cookie));
    if (values.length > 1) multiValueHeaders = { ...multiValueHeaders, [name]: values };
    else if (values[0] !== undefined) headers[name] = values[0];
  }
  return multiValueHeaders ? { headers, multiValueHeaders } : { headers };
}

/** Node and Fastify append to a header's list in place, so a snapshot needs copies of the lists. */
export function copyingLists(headers: Record<string, unknown>): OutgoingHttpHeaders {
  for (const name in headers) if (Array.isArray(headers[name])) headers[name] = [...headers[name]];
  return headers as OutgoingHttpHeaders;
}

/** Headers are by name in lower case. Text stays text, which a server sends faster. */
export function toSendable({ response: result, addedHeaders }: Reply) {
  // An operator, or a Lambda handler that this app has replaced, may have stored a bare result.
  const response: ProxyResponse = isProxyResponse(result)
    ? result
    : { statusCode: 200, headers: { 'content-type': 'application/json' }, body: JSON.stringify(result) };
  if (response.body instanceof UnstorableBody) throw response.body;
  const headers = new Map<string, string | string[]>();
  for (const group of [response.headers, response.multiValueHeaders, addedHeaders]) {
    for (const name in group) {
      const value = group[name];
      headers.set(name.toLowerCase(), Array.isArray(value) ? value.map(String) : String(value));
    }
  }
  // Trailers are not stored, and Node throws if they are announced beside a length.
  headers.delete('trailer');
  const content = typeof response.body === 'string' && !response.isBase64Encoded ? response.body : bytesIn(response);
  return { status: Number(response.statusCode), headers, content };
}
