import { bytesOf, type HttpEvent, type HttpResponse, mediaTypeOf, textOf } from '../../idempotency/internal.js';
import { faultOfDecimal, refused, type Validated } from '../../payments/index.js';
import { isDeeperThan, parseExactJson } from '../../shared/json.js';
import { problem } from '../contract/responses.js';

const MAX_BODY_BYTES = 64 * 1024;
const MAX_DEPTH = 32;
const MAX_PARSER_MESSAGE_LENGTH = 160;

/** An `unreadable` body gets its response before the key is taken. An `invalid` one's response is stored with the key. */
type BodyReading = Validated<unknown> | { readonly kind: 'unreadable'; readonly response: HttpResponse };

export function readJsonBody(event: HttpEvent, isOptional: boolean): BodyReading {
  const bytes = bytesOf(event);
  if (bytes.length === 0 && isOptional) return { kind: 'valid', request: {} };
  if (mediaTypeOf(event) !== 'application/json') return unreadable(problem('unsupported_media_type'));
  if (bytes.length > MAX_BODY_BYTES) {
    return tooLarge(`The body has ${bytes.length} bytes; the limit is ${MAX_BODY_BYTES}.`);
  }
  try {
    const numbers: string[] = [];
    const request = parseExactJson(textOf(bytes), (literal) => numbers.push(literal));
    if (isDeeperThan(MAX_DEPTH, request)) return tooDeep();
    const fault = faultOfDecimal(request, numbers);
    return fault ? refused(fault) : { kind: 'valid', request };
  } catch (error) {
    if (error instanceof RangeError) return tooDeep();
    if (!(error instanceof SyntaxError)) return refused('The body is not UTF-8 text. Send it as UTF-8.');
    return refused(`The body is not valid JSON: ${error.message.slice(0, MAX_PARSER_MESSAGE_LENGTH)}.`);
  }
}

const unreadable = (response: HttpResponse) => ({ kind: 'unreadable', response }) as const;
const tooLarge = (detail: string) => unreadable(problem('request_too_large', { detail }));
const tooDeep = () => tooLarge(`The body is nested over ${MAX_DEPTH} deep.`);
