import { marshall } from '@aws-sdk/util-dynamodb';
import { cancellationReasonsOf, MARSHALL_OPTIONS, type Write } from '../../../shared/database.js';
import { PermanentStoreError } from '../../core/errors.js';
import { KEY_TABLE } from './key-table.js';

const PERMANENT_ERRORS = new Set([
  'AccessDeniedException',
  'ItemCollectionSizeLimitExceededException',
  'ResourceNotFoundException',
  'SerializationException',
  'UnrecognizedClientException',
  'ValidationException',
]);
const PERMANENT_CANCELLATIONS = new Set(['ValidationError', 'ItemCollectionSizeLimitExceeded']);
const KEY_HINT = `, which needs the string partition key "${KEY_TABLE.partitionKey}" and no sort key`;

/**
 * Throws a `PermanentStoreError` that names the table or the write, if no retry can mend `error`, and otherwise `error`.
 * `firstIndex` is the position of the first of `writes` in the transaction.
 */
export const explainer = (tableName: string, writes: readonly Write[], firstIndex: number) => (error: unknown) => {
  if (!(error instanceof Error)) throw error;
  const permanent = (what: string, why: unknown) => new PermanentStoreError(`${what}: ${why}`, { cause: error });
  const reasons = cancellationReasonsOf(error);
  for (const [index, write] of writes.entries()) {
    const { Code = '', Message } = reasons[firstIndex + index] ?? {};
    const why = PERMANENT_CANCELLATIONS.has(Code) ? (Message ?? Code) : whyUnsendable(write);
    if (why) throw permanent(`Write ${index + 1} (${describe(write)}) can never succeed`, why);
  }
  if (!PERMANENT_ERRORS.has(error.name)) throw error;
  const withWrites = writes.length > 0 ? ` with its writes (${writes.map(describe).join(', ')})` : '';
  // With no writes, the only part of a call that can be invalid is its key.
  const hint = error.name === 'ValidationException' && !withWrites ? KEY_HINT : '';
  throw permanent(`DynamoDB rejected a call to the key table ${JSON.stringify(tableName)}${withWrites}${hint}`, error);
};

const ACTIONS = ['Put', 'Update', 'Delete', 'ConditionCheck'] as const;

const actionOf = (write: Write) => ACTIONS.find((action) => write?.[action]);

function describe(write: Write): string {
  const action = actionOf(write);
  return action ? `${action} on ${JSON.stringify(write[action]?.TableName)}` : 'no action';
}

// The SDK's own error does not say which write holds the value that it cannot send.
function whyUnsendable(write: Write): string | undefined {
  if (!actionOf(write)) return `it must be one of ${ACTIONS.map((action) => `{ ${action} }`).join(', ')}.`;
  try {
    marshall(write, MARSHALL_OPTIONS);
    return undefined;
  } catch (error) {
    return String(error);
  }
}
