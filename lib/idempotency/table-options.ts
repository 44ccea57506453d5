import { isText, type Rule } from './core/rules.js';

/** Options of the default store, which every adapter takes instead of `store`. */
export interface TableOptions {
  /** @default the environment's `IDEMPOTENCY_TABLE_NAME`, which `IdempotencyTable.grant` sets */
  readonly tableName?: string | undefined;
  /**
   * A `DynamoDBClient` or a `DynamoDBDocumentClient`.
   * @default a client made from the environment
   */
  readonly client?: { send(command: never): unknown } | undefined;
}

const withoutStore = (expected: string, accepts: (value: unknown) => boolean): Rule => [
  `${expected}, and cannot go with "store", which replaces it`,
  (value, options) => accepts(value) && Object(options).store === undefined,
];

export const TABLE_RULES: Record<keyof TableOptions, Rule> = {
  tableName: withoutStore('a non-empty string', isText),
  client: withoutStore('a DynamoDB client', (value) => typeof Object(value).send === 'function'),
};
