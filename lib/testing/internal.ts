// What the local runner shares with the test helpers. It is not part of the package's API.
export * from './dynamodb-local/connection.js';
export { type DynamoDBLocal, startDynamoDBLocal } from './dynamodb-local/dynamodb-local.js';
export { ensureTable } from './dynamodb-local/tables.js';
