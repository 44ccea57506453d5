import { KEY_TABLE } from '../../idempotency/internal.js';
import { PAYMENTS_TABLE, SANDBOX_TABLE } from '../../payments/index.js';
import type { TableShape } from '../../shared/table-shape.js';

/** The service's tables, routes and functions. The stack and the local runner are both made from this file. */

export const TABLES = {
  keys: KEY_TABLE,
  payments: PAYMENTS_TABLE,
  sandbox: SANDBOX_TABLE,
} as const satisfies Record<string, TableShape>;

export type TableId = keyof typeof TABLES;

export const SCOPES = {
  read: 'payments/read',
  write: 'payments/write',
  refund: 'payments/refund',
  redact: 'payments/redact',
} as const;
export type ScopeId = keyof typeof SCOPES;

export interface Route {
  readonly method: 'GET' | 'POST';
  readonly path: string;
  /** `null` leaves the route open: its function checks a signature instead. */
  readonly scope: ScopeId | null;
  readonly query?: readonly QueryParameter[];
}

export const PAGE_LIMITS = { default: 10, max: 100 } as const;
const PAGING = ['limit', 'cursor'] as const;
const DATES = ['createdFrom', 'createdTo'] as const;
const FILTERS = ['reference', 'customer', 'providerId'] as const;
export type QueryParameter = (typeof PAGING | typeof DATES | typeof FILTERS)[number];

/** By the name of each route's operation in OpenAPI and in the logs. */
export const ROUTES = {
  createPayment: { method: 'POST', path: '/payments', scope: 'write' },
  getPayment: { method: 'GET', path: '/payments/{id}', scope: 'read' },
  listPayments: { method: 'GET', path: '/payments', scope: 'read', query: [...PAGING, ...FILTERS, ...DATES] },
  capturePayment: { method: 'POST', path: '/payments/{id}/capture', scope: 'write' },
  cancelPayment: { method: 'POST', path: '/payments/{id}/cancel', scope: 'write' },
  redactPayment: { method: 'POST', path: '/payments/{id}/redact', scope: 'redact' },
  createRefund: { method: 'POST', path: '/payments/{id}/refunds', scope: 'refund' },
  listRefunds: { method: 'GET', path: '/payments/{id}/refunds', scope: 'read', query: PAGING },
  listAllRefunds: { method: 'GET', path: '/refunds', scope: 'read', query: [...PAGING, ...DATES] },
  listMovements: { method: 'GET', path: '/movements', scope: 'read', query: [...PAGING, ...DATES] },
  inspectKey: { method: 'GET', path: '/idempotency-key', scope: 'read' },
  stripeWebhook: { method: 'POST', path: '/webhooks/stripe', scope: null },
} as const satisfies Record<string, Route>;

export type RouteName = keyof typeof ROUTES;

/** What the gateway calls a route, in a template and in an event. */
export const routeKeyOf = (name: RouteName): string => `${ROUTES[name].method} ${ROUTES[name].path}`;

export type StripeSecret = 'secretKey' | 'webhookSecret';

interface FunctionDefinition {
  readonly routes: readonly RouteName[];
  readonly timeoutSeconds: number;
  /** DynamoDB actions, by `table` or `table/index`. */
  readonly access: Partial<Record<TableId | `${TableId}/${string}`, readonly string[]>>;
  readonly secrets?: readonly StripeSecret[];
}

// Room for a slow card network, and for a cold start within the gateway's 29 seconds.
const PROVIDER_TIMEOUT_SECONDS = 20;
const READ_TIMEOUT_SECONDS = 10;

export const RECONCILE_INTERVAL_SECONDS = 900;
export const SETTLE_INTERVAL_SECONDS = 60;

/** What the reconciler's function is invoked with: a shard's checks and scans, or one of its shorter tasks. */
export type ReconcileEvent =
  { readonly task?: undefined; readonly shard?: number } | { readonly task: 'settle' | 'migrate' };

// A function serves one request at a time, so its key store never needs the actions for batches.
const GET_AND_PUT = ['GetItem', 'PutItem'] as const;
const READ_AND_PUT = [...GET_AND_PUT, 'Query'] as const;

/** What it takes to act at the provider under a key, and to find out what an earlier attempt did. */
const MOVES_MONEY = {
  timeoutSeconds: PROVIDER_TIMEOUT_SECONDS,
  access: {
    keys: GET_AND_PUT,
    payments: READ_AND_PUT,
    sandbox: ['PutItem', 'Query'],
    'sandbox/created': ['Query'],
  },
  secrets: ['secretKey'],
} as const;

/**
 * Routes share a function where they need the same rights. `createPayment` stands alone, for the shortest cold start.
 * A function that gains a route needs a new name: in a deploy or its rollback, old code could be sent the new route.
 */
const DEFINITIONS = {
  createPayment: { routes: ['createPayment'], ...MOVES_MONEY },
  changePayment: { routes: ['capturePayment', 'cancelPayment', 'createRefund'], ...MOVES_MONEY },
  // It asks the provider about a payment that is still open, so unlike the other reads it has Stripe's key.
  getPayment: {
    routes: ['getPayment'],
    timeoutSeconds: READ_TIMEOUT_SECONDS,
    access: { payments: GET_AND_PUT, sandbox: ['Query'] },
    secrets: ['secretKey'],
  },
  readRecords: {
    routes: ['listPayments', 'listRefunds', 'listAllRefunds', 'listMovements', 'inspectKey'],
    timeoutSeconds: READ_TIMEOUT_SECONDS,
    access: {
      keys: ['GetItem'],
      payments: ['GetItem', 'BatchGetItem', 'Query'],
      'payments/list': ['Query'],
      'payments/check': ['Query'],
      'payments/provider': ['Query'],
    },
  },
  redactPayment: {
    routes: ['redactPayment'],
    timeoutSeconds: READ_TIMEOUT_SECONDS,
    access: { keys: GET_AND_PUT, payments: [...READ_AND_PUT, 'DeleteItem'] },
  },
  stripeWebhook: {
    routes: ['stripeWebhook'],
    timeoutSeconds: PROVIDER_TIMEOUT_SECONDS,
    access: { payments: READ_AND_PUT, 'payments/provider': ['Query'] },
    secrets: ['secretKey', 'webhookSecret'],
  },
  reconcile: {
    routes: [],
    timeoutSeconds: RECONCILE_INTERVAL_SECONDS - 60,
    access: {
      // The last three are for the migration of older records.
      payments: [...READ_AND_PUT, 'BatchGetItem', 'DescribeTable', 'Scan', 'UpdateItem', 'ConditionCheckItem'],
      'payments/check': ['Query'],
      'payments/provider': ['Query'],
      sandbox: ['PutItem', 'Query'],
      'sandbox/created': ['Query'],
    },
    secrets: ['secretKey'],
  },
} as const satisfies Record<string, FunctionDefinition>;

/** Each is a file in `functions`. */
export type FunctionName = keyof typeof DEFINITIONS;
export const FUNCTIONS: Readonly<Record<FunctionName, FunctionDefinition>> = DEFINITIONS;
export const FUNCTION_NAMES = Object.keys(FUNCTIONS) as FunctionName[];

/** The function that serves a route. A function's own name gives that function. */
export const functionOf = (name: RouteName | FunctionName): FunctionName =>
  FUNCTION_NAMES.find((each) => FUNCTIONS[each].routes.includes(name as RouteName)) ?? (name as FunctionName);
