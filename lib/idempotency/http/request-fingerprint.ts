import { fingerprint, format1Fingerprint, type IgnoredPaths } from '../core/fingerprint.js';
import { isFormType, maxBytesOf, parseBody, unpackedBody } from './body.js';
import { BodyTooLargeError, type HttpRequest, mediaTypeIn } from './request.js';

interface RequestFingerprint {
  /** The digest of the request, then any marks of the service that got it, joined by dots. Part of the stored format. */
  readonly text: string;
  compareWith(storedText: string): 'sameRequest' | 'otherRequest' | 'otherService';
}

/**
 * Method, path, query and body. JSON and forms count by value, whether or not a parser has read them. Other bodies,
 * and malformed ones, count by their bytes: whether those are an error is for the handler to say.
 */
export async function fingerprintRequest(
  request: HttpRequest,
  ignored: IgnoredPaths,
  marks: readonly string[] = [],
): Promise<RequestFingerprint> {
  const { method, path, query } = request;
  const contentType = request.header('content-type');
  const mediaType = mediaTypeIn(contentType);
  const body = await request.readBody(maxBytesOf(mediaType));

  function digestOf(value: unknown): string {
    // The form a=1 and the JSON {"a":"1"} parse to one value, but are different requests.
    const kind = isFormType(mediaType) && !(value instanceof Uint8Array) ? 'form' : undefined;
    return fingerprint({ method, path, query, body: value, kind }, ignored);
  }

  // What is parsed here can be far larger than its bytes, so nothing keeps it.
  async function digestOfBytes(sent: Uint8Array): Promise<string> {
    const bytes = unpackedBody(request, sent, mediaType);
    try {
      const value = parseBody(bytes, contentType);
      return digestOf(value instanceof Promise ? await value : value);
    } catch (error) {
      if (error instanceof BodyTooLargeError) throw error;
      return digestOf(bytes);
    }
  }

  const given = body.kind === 'parsed' ? body.value : body.bytes;
  const current = body.kind === 'parsed' ? digestOf(given) : await digestOfBytes(body.bytes);
  return {
    text: [current, ...marks].join('.'),
    compareWith(storedText) {
      const [stored = '', ...storedMarks] = storedText.split('.');
      // Format 1 took a form or a compressed body by its bytes, or by what a parser had made of it.
      if (stored !== current && stored !== format1Fingerprint({ method, path, query, body: given }, ignored)) {
        return 'otherRequest';
      }
      // One shared mark is enough, because a function may be renamed and a service may have two addresses.
      const isOther = marks.length > 0 && storedMarks.length > 0 && !marks.some((mark) => storedMarks.includes(mark));
      return isOther ? 'otherService' : 'sameRequest';
    },
  };
}
