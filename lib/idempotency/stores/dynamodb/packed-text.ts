import { randomUUID } from 'node:crypto';
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Database } from '../../../shared/database.js';
import type { Deadline } from '../../../shared/deadline.js';
import { PermanentStoreError } from '../../core/errors.js';
import { FORMAT } from '../../core/record.js';

/** Text as an attribute: as it is, compressed, or compressed and spread over items of its own. */
type PackedText = string | Uint8Array | Parts;

interface Parts {
  readonly id: string;
  readonly parts: number;
}

export interface Table {
  readonly database: Database;
  readonly tableName: string;
  readonly deadline: Deadline;
}

// With a key's other attributes, more would pass the 1 KB of one write unit.
const MAX_PLAIN_BYTES = 640;
const MAX_THOROUGH_BYTES = 16 * 1024;
// DynamoDB's items end at 400 KB.
const PART_BYTES = 384 * 1024;
// A replay that found the record alive must still find its parts, whatever its clock says.
const PARTS_OUTLIVE_RECORD_MS = 24 * 3600_000;

/** The attributes of an item's expiry. DynamoDB's TTL reads whole seconds. */
export const expiryOf = (expiresAtMs: number) => ({ expiresAtMs, expiresAt: Math.ceil(expiresAtMs / 1000) });

/** Parts are written before the record that names them, so a record's text is always whole. */
export async function pack(text: string, expiresAtMs: number, table: Table): Promise<PackedText> {
  if (text.length <= MAX_PLAIN_BYTES && Buffer.byteLength(text) <= MAX_PLAIN_BYTES) return text;
  const bytes = gzipSync(text, { level: text.length <= MAX_THOROUGH_BYTES ? 6 : 1 });
  if (bytes.length <= PART_BYTES) return bytes;

  const packed = { id: randomUUID(), parts: Math.ceil(bytes.length / PART_BYTES) };
  const puts = keysOf(packed).map((pk, index) => {
    const part = bytes.subarray(index * PART_BYTES, (index + 1) * PART_BYTES);
    const Item = { pk, format: FORMAT, part, ...expiryOf(expiresAtMs + PARTS_OUTLIVE_RECORD_MS) };
    return table.database.write([{ Put: { TableName: table.tableName, Item } }], table.deadline);
  });
  await Promise.all(puts);
  return packed;
}

export async function unpack(packed: PackedText, { database, tableName, deadline }: Table): Promise<string> {
  if (typeof packed === 'string') return packed;
  if (!('parts' in packed)) return gunzipSync(packed).toString();
  const parts = keysOf(packed).map(async (pk): Promise<Uint8Array> => {
    const item = await database.get(tableName, { pk }, deadline);
    if (!item) throw new PermanentStoreError(`The item ${pk}, a part of a key's record, is missing.`);
    return item.part;
  });
  return gunzipSync(Buffer.concat(await Promise.all(parts))).toString();
}

const keysOf = ({ id, parts }: Parts): string[] => Array.from({ length: parts }, (_, index) => `part#${id}#${index}`);
