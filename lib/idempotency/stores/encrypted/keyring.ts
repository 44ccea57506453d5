import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { PermanentStoreError } from '../../core/errors.js';
import type { RecordContent } from '../../core/record.js';

/** 32 random bytes: as they are, in base64 or in hexadecimal. */
export type EncryptionKey = string | Uint8Array;

const CIPHER = 'aes-256-gcm';
const KEY_BYTES = 32;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
const KEY_ID_LENGTH = 8;

/** Encrypts with the first key, and decrypts with any. A ciphertext is `<key id>.<base64 of nonce, data and tag>`. */
export function keyringOf(given: readonly EncryptionKey[]) {
  const keys = given.map(readKey);
  const [current] = keys;
  if (!current) throw new TypeError('encryptedStore: option "keys" must hold at least one key.');

  return {
    encrypt(text: string, record: RecordContent, field: string): string {
      const nonce = randomBytes(NONCE_BYTES);
      const cipher = createCipheriv(CIPHER, fieldKey(current.bytes, record, field), nonce);
      const sealed = Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
      return `${current.id}.${sealed.toString('base64')}`;
    },

    decrypt(ciphertext: string, record: RecordContent, field: string): string {
      const failure = `The ${field} of operation ${record.operationId} cannot be decrypted`;
      const keyId = ciphertext.slice(0, KEY_ID_LENGTH);
      const key = keys.find(({ id }) => id === keyId)?.bytes;
      if (!key) {
        const known = keys.map(({ id }) => id).join(', ');
        throw new PermanentStoreError(`${failure}: it needs the key ${keyId}, and option "keys" holds ${known}.`);
      }
      const sealed = Buffer.from(ciphertext.slice(KEY_ID_LENGTH + 1), 'base64');
      try {
        const nonce = sealed.subarray(0, NONCE_BYTES);
        const decipher = createDecipheriv(CIPHER, fieldKey(key, record, field), nonce, { authTagLength: TAG_BYTES });
        decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
        return Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
      } catch (cause) {
        throw new PermanentStoreError(`${failure}: it was changed, or copied from another record.`, { cause });
      }
    },
  };
}

const derive = (key: Buffer, ...purpose: string[]): Buffer =>
  createHmac('sha256', key).update(JSON.stringify(purpose)).digest();

const idOf = (key: Buffer): string => derive(key, 'key id').toString('hex').slice(0, KEY_ID_LENGTH);

// Under any other record, request or field, a ciphertext does not decrypt. A key for each also lifts GCM's limit of 2^32
// random nonces, which a busy service would reach within weeks.
const fieldKey = (key: Buffer, { id, operationId, fingerprint }: RecordContent, field: string): Buffer =>
  derive(key, id, operationId, fingerprint, field);

function readKey(key: EncryptionKey, index: number) {
  const bytes = typeof key === 'string' ? decode(key.trim()) : key instanceof Uint8Array && Buffer.from(key);
  if (bytes && bytes.length === KEY_BYTES) return { bytes, id: idOf(bytes) };
  throw new TypeError(
    `encryptedStore: keys[${index}] must be ${KEY_BYTES} random bytes, in base64 or hexadecimal if it is text. ` +
      'Make one with: openssl rand -base64 32',
  );
}

// `Buffer.from` skips what it cannot read, and would turn a passphrase into a weak key.
function decode(text: string): Buffer | undefined {
  if (/^[0-9a-f]{64}$/i.test(text)) return Buffer.from(text, 'hex');
  return /^[\w+/-]{43}=?$/.test(text) ? Buffer.from(text, 'base64') : undefined;
}
