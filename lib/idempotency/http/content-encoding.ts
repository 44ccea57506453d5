/** The codings that a `Content-Encoding` header names, in the order in which they were applied. */
export const codingsIn = (header: string | undefined): string[] =>
  (header?.toLowerCase().split(',') ?? [])
    .map((coding) => coding.trim().replace(/^x-gzip$/, 'gzip'))
    .filter((coding) => coding !== '' && coding !== 'identity');

/** The bytes without their codings. Nothing if a coding is unknown or the bytes are damaged. */
export function unpack(
  bytes: Uint8Array,
  codings: readonly string[],
  maxOutputLength: number,
): Uint8Array | 'tooLarge' | undefined {
  const coding = codings.at(-1);
  if (coding === undefined) return bytes;
  // Loaded on demand, so that a function that never meets compression pays nothing for it at a cold start.
  const zlib = process.getBuiltinModule('node:zlib');
  const decompress = new Map<string, typeof zlib.gunzipSync | undefined>([
    ['gzip', zlib.gunzipSync],
    ['deflate', zlib.inflateSync],
    ['br', zlib.brotliDecompressSync],
    // Node has it from version 22.15.
    ['zstd', Reflect.get(zlib, 'zstdDecompressSync')],
  ]).get(coding);
  if (!decompress || codings.length > 2) return undefined;
  try {
    return unpack(decompress(bytes, { maxOutputLength }), codings.slice(0, -1), maxOutputLength);
  } catch (error) {
    return Object(error).code === 'ERR_BUFFER_TOO_LARGE' ? 'tooLarge' : undefined;
  }
}

/** Whether an `Accept-Encoding` header allows the coding. A caller that sends none may not be able to unpack any. */
export function acceptsCoding(acceptEncoding: string | undefined, coding: string): boolean {
  const offers = (acceptEncoding?.toLowerCase().split(',') ?? []).map((offer) => offer.trim().split(/\s*;\s*q=/));
  const offer = offers.find(([name]) => name === coding) ?? offers.find(([name]) => name === '*');
  return offer !== undefined && Number(offer[1] ?? 1) > 0;
}
