import { countValues, parseJson } from '../../shared/json.js';
import { codingsIn, unpack } from './content-encoding.js';
import {
  BodyTooLargeError,
  decodeComponent,
  groupByName,
  type HttpRequest,
  MAX_BODY_BYTES,
  mediaTypeIn,
  parseQuery,
  textOf,
} from './request.js';

// A few kilobytes can unpack to gigabytes, and three bytes of JSON can parse to an object of a hundred.
const MAX_PARSED_BYTES = 16 * 2 ** 20;
const MAX_JSON_VALUES = 750_000;
const MAX_FORM_FIELDS = 20_000;
/** A form with more text than this, files aside, counts by its bytes. */
const MAX_FORM_TEXT = 2 * 2 ** 20;

const URL_ENCODED = 'application/x-www-form-urlencoded';
export const MULTIPART = 'multipart/form-data';

export const isFormType = (mediaType: string | undefined): boolean =>
  mediaType === URL_ENCODED || mediaType === MULTIPART;

/** A body without a media type is tried as JSON too. */
const isJsonType = (mediaType: string | undefined): boolean => !mediaType || /[/+]json$/.test(mediaType);

export const maxBytesOf = (mediaType: string | undefined): number =>
  isJsonType(mediaType) ? MAX_PARSED_BYTES : MAX_BODY_BYTES;

/** The body's bytes without their compression. Bytes that cannot be unpacked, or are a large file, stay as they are. */
export function unpackedBody(request: HttpRequest, sent: Uint8Array, mediaType: string | undefined): Uint8Array {
  if (sent.length > maxBytesOf(mediaType)) throw new BodyTooLargeError(maxBytesOf(mediaType));
  const bytes = unpack(sent, codingsIn(request.header('content-encoding')), MAX_PARSED_BYTES) ?? sent;
  if (bytes !== 'tooLarge') return bytes;
  if (isJsonType(mediaType)) throw new BodyTooLargeError(MAX_PARSED_BYTES, 'bytes once it is unpacked');
  return sent;
}

/** The value that JSON or a form holds. Throws for a malformed body. Any other kind of body stays bytes. */
export function parseBody(bytes: Uint8Array, contentType: string | undefined): unknown {
  const mediaType = mediaTypeIn(contentType);
  if (bytes.length === 0) return bytes;
  if (mediaType === URL_ENCODED) return parseForm(bytes);
  if (mediaType === MULTIPART && contentType) return parseMultipart(bytes, contentType);
  if (!isJsonType(mediaType)) return bytes;
  const text = textOf(bytes);
  if (text.length > MAX_JSON_VALUES && countValues(text) > MAX_JSON_VALUES) {
    throw new BodyTooLargeError(MAX_JSON_VALUES, 'values');
  }
  return parseJson(text);
}

function parseForm(bytes: Uint8Array): unknown {
  if (bytes.length > MAX_FORM_TEXT) return bytes;
  const text = textOf(bytes);
  // curl labels any body as a form. Read as one, {"a":"1+1"} would equal {"a":"1 1"}.
  if (/^\s*[{[<]/.test(text)) return bytes;
  limitFields(text, '&');
  return fieldsOf(parseQuery(text, decodeComponent));
}

function limitFields(body: { indexOf(separator: string, from: number): number }, separator: string): void {
  for (let fields = 1, at = body.indexOf(separator, 0); at >= 0; at = body.indexOf(separator, at + 1)) {
    if (++fields > MAX_FORM_FIELDS) throw new BodyTooLargeError(MAX_FORM_FIELDS, 'fields');
  }
}

// Node's own parser is loaded on first use, so it adds nothing to a bundle or a cold start.
async function parseMultipart(bytes: Uint8Array, contentType: string): Promise<unknown> {
  const body = Buffer.from(bytes.buffer as ArrayBuffer, bytes.byteOffset, bytes.length);
  limitFields(body, `\n--${/boundary="?([^";]*)/i.exec(contentType)?.[1]?.trim() ?? ''}`);
  const form = await new Response(body, { headers: { 'content-type': contentType } }).formData();
  const text = [...form].flatMap(([name, value]) => [name, typeof value === 'string' ? value : value.name]).join('');
  // The parser reads all bytes that are not UTF-8 as U+FFFD, which would make different texts equal.
  return text.length > MAX_FORM_TEXT || text.includes('\ufffd') ? bytes : fieldsOfFormData(form);
}

export async function fieldsOfFormData(form: FormData): Promise<unknown> {
  const fields = [...form].map(
    async ([name, value]) => [name, typeof value === 'string' ? value : await describeFile(value)] as const,
  );
  return fieldsOf(groupByName(await Promise.all(fields)));
}

async function describeFile(file: File) {
  return { filename: file.name, mimetype: file.type, content: new Uint8Array(await file.arrayBuffer()) };
}

/** As body parsers give a form: only a repeated field is an array. */
export const fieldsOf = (groups: Record<string, unknown[]>): Record<string, unknown> =>
  Object.fromEntries(Object.entries(groups).map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
