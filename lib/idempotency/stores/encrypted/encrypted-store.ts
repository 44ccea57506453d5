import type { NewRecord, RecordContent } from '../../core/record.js';
import { checkOptions, FLAG } from '../../core/rules.js';
import type { Put, Snapshot, Store } from '../../core/store.js';
import { type EncryptionKey, keyringOf } from './keyring.js';

export interface EncryptionOptions {
  /** The first encrypts, and each decrypts. Keep a key for as long as a record that it encrypted may live. */
  readonly keys: readonly EncryptionKey[];
  /**
   * Reads encrypted records and writes plain ones. Deploy this first when you turn encryption on or off.
   * @default false
   */
  readonly decryptOnly?: boolean;
}

/** Added to an encrypted record's format, so that a process without the keys stops at it and never guesses. */
const ENCRYPTED_FORMATS = 100;

/** Encrypts the responses, step results and paths in any store, with AES-256-GCM. Plain records stay readable. */
export function encryptedStore<Write>(store: Store<Write>, options: EncryptionOptions): Store<Write> {
  if (typeof store?.put !== 'function') throw new TypeError('encryptedStore: give it a store, then its options.');
  checkOptions('encryptedStore', options ?? {}, { keys: ['an array of keys', Array.isArray], decryptOnly: FLAG });
  const keyring = keyringOf(options?.keys ?? []);
  const encrypt = converter(keyring.encrypt, ENCRYPTED_FORMATS);
  const decrypt = converter(keyring.decrypt, -ENCRYPTED_FORMATS);

  function open({ record, nowMs }: Snapshot): Snapshot {
    if (!record || record.format < ENCRYPTED_FORMATS) return { record, nowMs };
    // A store may keep an expired record for days, by when its encryption key may have been retired.
    return { record: record.expiresAtMs > nowMs ? decrypt(record) : undefined, nowMs };
  }

  const seal = (record: NewRecord) => (options.decryptOnly ? record : encrypt(record));
  const sealPut = (put: Put | undefined) => put && { ...put, record: seal(put.record) };
  const transaction = store.transaction?.bind(store);

  return {
    mayLoseWrites: store.mayLoseWrites,
    get: async (id, deadline) => open(await store.get(id, deadline)),
    async put(record, expected, writes, deadline) {
      const result = await store.put(seal(record), expected, writes, deadline);
      return result.kind === 'taken' ? { kind: 'taken', ...open(result) } : result;
    },
    transact: store.transact?.bind(store),
    transaction: transaction && ((work, deadline) => transaction((client) => work(client).then(sealPut), deadline)),
  };
}

/** Applies `convert` to each field of a record that may hold personal data. */
function converter(convert: (text: string, record: RecordContent, field: string) => string, formatChange: number) {
  return <Content extends RecordContent>(record: Content): Content => ({
    ...record,
    format: record.format + formatChange,
    subject: convert(record.subject, record, 'subject'),
    checkpoints: record.checkpoints === undefined ? undefined : convert(record.checkpoints, record, 'checkpoints'),
    response: record.response === undefined ? undefined : convert(record.response, record, 'response'),
  });
}
