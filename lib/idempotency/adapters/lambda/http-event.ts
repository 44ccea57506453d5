import { digest } from '../../../shared/digest.js';
import {
  decodeOrKeep,
  groupByName,
  type HttpRequest,
  mediaTypeIn,
  parseQuery,
  type Query,
  splitAt,
} from '../../http/request.js';
import { bytesIn, headerIn, isProxyResponse, type Reply } from '../../http/response.js';

type Values = Readonly<Record<string, string | readonly string[] | undefined>>;

/** What the events of HTTP APIs, REST APIs, function URLs, load balancers and VPC Lattice have between them. */
export interface HttpEvent {
  readonly httpMethod?: string;
  readonly method?: string;
  readonly path?: string;
  readonly rawPath?: string;
  readonly raw_path?: string;
  readonly rawQueryString?: string;
  readonly queryStringParameters?: Values | null;
  readonly query_string_parameters?: Values | null;
  readonly multiValueQueryStringParameters?: Values | null;
  readonly headers?: Values | null;
  readonly multiValueHeaders?: Values | null;
  /** Text, or whatever a body parser has made of it. */
  readonly body?: unknown;
  readonly isBase64Encoded?: boolean;
  readonly is_base64_encoded?: boolean;
  readonly requestContext?: object;
}

interface RequestContext {
  readonly http?: { readonly method?: string };
  readonly elb?: { readonly targetGroupArn?: string };
  readonly apiId?: string;
  readonly domainName?: string;
  readonly stage?: string;
  readonly serviceArn?: string;
  readonly targetGroupArn?: string;
}

const requestContextOf = (event: HttpEvent): RequestContext => event.requestContext ?? {};

export function requestOfEvent(event: HttpEvent): HttpRequest {
  const { http } = requestContextOf(event);
  const { body } = event;
  return {
    method: (http?.method ?? event.httpMethod ?? event.method ?? '').toUpperCase(),
    path: targetOf(event)[0],
    query: queryOf(event),
    header: (name) => headerOf(event, name),
    readBody: () =>
      body == null || typeof body === 'string'
        ? { kind: 'bytes', bytes: bytesOf(event) }
        : { kind: 'parsed', value: body },
  };
}

const MARK_LENGTH = 6;

/**
 * What tells a service that has no `name` from others in its table: its address and its function. The marks are part of
 * the stored format but not of the key's id, so no change to them can make a request run twice.
 */
export function serviceMarksOf(event: HttpEvent, { functionName }: { functionName?: string }): string[] {
  const { elb, apiId, domainName, stage, targetGroupArn } = requestContextOf(event);
  const hostname = (headerOf(event, 'host') ?? '').toLowerCase().replace(/\.?(:\d+)?$/, '');
  // An IP address names one node of a load balancer, and a retry may reach another.
  const isNode = /^(localhost|[\d.]+|\[.*\])$/.test(hostname);
  const address = `address:${isNode ? '' : hostname} ${[apiId, domainName, stage, elb?.targetGroupArn ?? targetGroupArn]}`;
  const marks = functionName ? [address, `function:${functionName}`] : [address];
  return marks.map((mark) => digest(mark).slice(0, MARK_LENGTH));
}

function targetOf(event: HttpEvent): [path: string, queryString?: string] {
  // VPC Lattice alone leaves the query on the path.
  const latticeTarget = requestContextOf(event).serviceArn ? event.path : event.raw_path;
  return latticeTarget ? splitAt('?', latticeTarget) : [event.rawPath ?? event.path ?? '', event.rawQueryString];
}

/** A header's value, with repeats joined by commas. `name` is in lower case. */
export const headerOf: (event: HttpEvent, name: string) => string | undefined = headerIn;

/** The decoded query, each name with its values in the order sent. */
export function queryOf(event: HttpEvent): Query {
  const [, queryString] = targetOf(event);
  if (queryString) return parseQuery(queryString);
  // Load balancers alone leave their parameters encoded.
  const decode = requestContextOf(event).elb ? decodeOrKeep : String;
  const parameters = {
    ...event.query_string_parameters,
    ...event.queryStringParameters,
    ...event.multiValueQueryStringParameters,
  };
  return groupByName(
    Object.entries(parameters).flatMap(([name, values]) =>
      [values ?? []].flat().map((value) => [decode(name), decode(value)] as const),
    ),
  );
}

/** The body's bytes. Not for a body that a parser has replaced. */
export function bytesOf({ body, isBase64Encoded: flag, is_base64_encoded: latticeFlag }: HttpEvent): Buffer {
  const isBase64Encoded = flag ?? latticeFlag;
  const bytes = bytesIn({ body, isBase64Encoded });
  // Middleware may decode the body and leave the flag. Node's decoder would then skip all that is not base64.
  return isBase64Encoded && bytes.toString('base64') !== body ? bytesIn({ body }) : bytes;
}

export const mediaTypeOf = (event: HttpEvent): string | undefined => mediaTypeIn(headerOf(event, 'content-type'));

/** The result, with the library's headers where the event's source looks. A bare result has no place for any. */
export function resultOf(event: HttpEvent, { response: result, addedHeaders: added }: Reply): unknown {
  if (!added || !isProxyResponse(result)) return result;
  // A load balancer with multi-value headers turned on ignores `headers`.
  if (requestContextOf(event).elb && event.multiValueHeaders) {
    const lists = Object.fromEntries(Object.entries(added).map(([name, value]) => [name, [value]]));
    return { ...result, multiValueHeaders: { ...result.multiValueHeaders, ...lists } };
  }
  return { ...result, headers: { ...result.headers, ...added } };
}
