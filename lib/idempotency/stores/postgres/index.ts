// Also here, because the package's main entry point loads the AWS SDK.
export * from '../encrypted/index.js';
export type { PostgresPool } from './pool.js';
export { type PostgresStore, type PostgresStoreOptions, postgresSchema, postgresStore } from './postgres-store.js';
export type { Run } from './transaction.js';
export type { SqlWrite } from './writes.js';
