// The neutral response to and from the header lists and bytes of a server that is not Lambda.
import type { OutgoingHttpHeaders } from 'node:http';
import { groupByName } from './request.js';
import { bytesIn, isProxyResponse, type ProxyResponse, type Reply, UnstorableBody } from './response.js';

// These describe one connection or one moment. The server that sends a replay sets its own.
const TRANSPORT_HEADERS = new Set(['connection', 'content-length', 'date', 'keep-alive', 'transfer-encoding']);

interface Sendable {
  readonly status: number;
  /** By name in lower case. */
  readonly headers: ReadonlyMap<string, readonly string[]>;
  readonly bytes: Buffer<ArrayBuffer>;
}

type Head = Pick<ProxyResponse, 'headers' | 'multiValueHeaders'>;

/** The handler's own headers: those that it did not inherit unchanged from earlier middleware. Names are in lower case. */
export function ownHeaders(all: Readonly<OutgoingHttpHeaders>, inherited: Readonly<OutgoingHttpHeaders>): Head {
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

type HeaderList = Iterable<readonly [string, string]>;

/** The same, from a pair for each value. */
export const fromHeaderList = (all: HeaderList, inherited: HeaderList): Head =>
  ownHeaders(groupByName(all), groupByName(inherited));

export function toSendable({ response: result, addedHeaders }: Reply): Sendable {
  // An operator, or a Lambda handler that this app has replaced, may have stored a bare result.
  const response: ProxyResponse = isProxyResponse(result)
    ? result
    : { statusCode: 200, headers: { 'content-type': 'application/json' }, body: JSON.stringify(result) };
  if (response.body instanceof UnstorableBody) throw response.body;
  const headers = new Map<string, string[]>();
  for (const group of [response.headers, response.multiValueHeaders, addedHeaders]) {
    for (const [name, values] of Object.entries(group ?? {})) {
      headers.set(name.toLowerCase(), Array.isArray(values) ? values.map(String) : [String(values)]);
    }
  }
  // Trailers are not stored, and Node throws if they are announced beside a length.
  headers.delete('trailer');
  return { status: Number(response.statusCode), headers, bytes: bytesIn(response) };
}
