import { multipart } from './http-request.js';
import { useLibrary } from './library.js';
import { dynamoDBIncrement, dynamoDBSamples } from './store-samples.js';

export const GLOBAL = { name: 'shop', tenant: 'global' };
export const ORIGINS = ['https://a.example', 'https://b.example'];

export const upload = (content) =>
  multipart([
    ['note', 'a'],
    ['scan', new File([content], 'a.txt')],
  ]);

/** For the enclosing suite: a key for each test, and the two writes of a transfer, which count how often they are made. */
export function useAccounts() {
  const library = useLibrary();
  const { count, failing } = dynamoDBSamples(() => library.database.documents);
  return {
    headersWith: (headers) => ({ 'idempotency-key': library.key, 'content-type': 'application/json', ...headers }),
    debit: () => dynamoDBIncrement(`${library.key} debit`),
    credit: () => dynamoDBIncrement(`${library.key} credit`),
    failing,
    balances: () => Promise.all([count(`${library.key} debit`), count(`${library.key} credit`)]),
  };
}
