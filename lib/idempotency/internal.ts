// What the rest of this package uses of the library. Users get `index.ts`.

export { KEY_HEADER, REPLAYED_HEADER, readKeyHeader } from '../shared/key-header.js';
export { bytesOf, type HttpEvent, headerOf, mediaTypeOf, queryOf } from './adapters/lambda/http-event.js';
export type { IdempotencyContext } from './adapters/lambda/lambda-guard.js';
export { idempotency } from './adapters/lambda/middleware.js';
export { tenantFromAuthorizer } from './adapters/lambda/tenant.js';
export type { KeyStatus } from './core/key-status.js';
export type { Outcome, OutcomeReport } from './core/operation.js';
export { FORMAT, keyId } from './core/record.js';
export type { ClientOf } from './core/store.js';
export { TTL_SECONDS } from './core/times.js';
export { HTTP_PROBLEMS as KEY_PROBLEMS, type HttpResponse, type ProblemKind, problemResponse } from './http/problem.js';
export { splitAt, textOf } from './http/request.js';
export { statusOf } from './http/response.js';
export type { Operation } from './stores/dynamodb/defaults.js';
export { dynamoDBStore } from './stores/dynamodb/dynamodb-store.js';
export { keyStatusOfItem, readKey } from './stores/dynamodb/key-status.js';
export { KEY_TABLE, KEY_TABLE_ACTIONS, KEY_TABLE_VARIABLE } from './stores/dynamodb/key-table.js';
