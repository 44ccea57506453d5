// What the API, the stack and the tools use of payments. Stripe's code is left out, so that it loads only on demand.

export { faultOfDecimal } from './domain/amounts.js';
export type { Change } from './domain/changes.js';
export {
  EVENT_DETAIL_TYPE,
  EVENT_SOURCE,
  type EventType,
  eventDetailJson,
  eventOfItem,
  type PaymentEvent,
} from './domain/events.js';
export { labelledAddress } from './domain/labels.js';
export * from './domain/model.js';
export * from './domain/provider-objects.js';
export * from './domain/requests.js';
export { quoted, refused, type Validated, validate } from './domain/validation.js';
export * from './movements/index.js';
export { cancelPayment } from './operations/cancel-payment.js';
export { capturePayment } from './operations/capture-payment.js';
export { createPayment } from './operations/create-payment.js';
export { createRefund } from './operations/create-refund.js';
export { adoptOldKey } from './operations/earlier-releases.js';
export { followNotice } from './operations/follow-notice.js';
export { carryOut, type Outcome, type Plan, rejected, withoutWrites } from './operations/plan.js';
export { readPayment } from './operations/read-payment.js';
export { hasOwnLabel, syncFromProvider } from './operations/record.js';
export { redactPayment } from './operations/redact-payment.js';
export type { Duplicate, Services } from './operations/services.js';
export { decideNotMade, listUnresolved } from './operations/unresolved.js';
export * from './providers/provider.js';
export { SANDBOX_EVENTS } from './providers/sandbox/sandbox-events.js';
export { SandboxProvider } from './providers/sandbox/sandbox-provider.js';
export { reconcile, settle } from './reconciler/reconciler.js';
export type { Report } from './reconciler/run.js';
export { progressOf, tableCreatedAtMs } from './store/cursors.js';
export { Deployment } from './store/deployment.js';
export { toRecord } from './store/items.js';
export * from './store/lists.js';
export * from './store/migration.js';
export { PaymentsTable } from './store/payments-table.js';
export { References } from './store/references.js';
export { LIST_INDEX, PAYMENTS_TABLE, SANDBOX_TABLE } from './store/tables.js';
