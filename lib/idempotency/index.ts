export type { Item, Write } from '../shared/database.js';
export {
  type DetailedResult,
  type IdempotentFunction,
  type IdempotentOptions,
  idempotent,
} from './adapters/function/function.js';
export { type SqsBatchOptions, sqsBatch } from './adapters/function/sqs-batch.js';
export type { HttpEvent } from './adapters/lambda/http-event.js';
export type { IdempotencyContext, IdempotencyOptions } from './adapters/lambda/lambda-guard.js';
export { idempotency } from './adapters/lambda/middleware.js';
export { withIdempotency } from './adapters/lambda/with-idempotency.js';
export { functionKeys, httpKeys } from './adapters/repair/keys.js';
export { IdempotencyError, PermanentStoreError } from './core/errors.js';
export type { Storable, Stored } from './core/json-value.js';
export type { KeyStatus } from './core/key-status.js';
export type { Outcome, OutcomeReport, StepOptions, WriteOptions } from './core/operation.js';
export type { KeyProblemCode } from './core/problems.js';
export type { KeyRecord, KeyState, NewRecord } from './core/record.js';
export type { KeyAddress, KeyRepair } from './core/repair.js';
export type { Expectation, Put, PutResult, Snapshot, Store, WithClient } from './core/store.js';
export type { ProblemFacts } from './http/problem.js';
export { isFinalStatus } from './http/response.js';
export type { Operation, ProtocolOptions } from './stores/dynamodb/defaults.js';
export { dynamoDBStore } from './stores/dynamodb/dynamodb-store.js';
export { type EncryptionKey, type EncryptionOptions, encryptedStore } from './stores/encrypted/index.js';
