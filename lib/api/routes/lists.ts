import type { HttpResponse } from '../../idempotency/internal.js';
import {
  type Listing,
  listPayments,
  listRefunds,
  listRefundsOfPayment,
  PAYMENT_ID,
  REFUND_ID,
} from '../../payments/index.js';
import { json, problem } from '../contract/responses.js';
import type { Runtime } from '../runtime/runtime.js';
import { type Endpoint, paymentInPath, tenantEndpoint } from './endpoint.js';
import { type ListQuery, readListQuery } from './paging.js';
import { listedPayment, refundView } from './views.js';

const DATES = ['createdFrom', 'createdTo'] as const;

export const listPaymentsEndpoint = (runtime: Runtime): Endpoint =>
  tenantEndpoint(runtime, 'listPayments', async ({ event, tenant, services }) => {
    const query = readListQuery(event, PAYMENT_ID, ['reference', 'customer', 'providerId', ...DATES]);
    if ('detail' in query) return problem('invalid_request', query);
    return listResponse(query, await listPayments(services, tenant, query.filter, query.page), listedPayment);
  });

export const listAllRefundsEndpoint = (runtime: Runtime): Endpoint =>
  tenantEndpoint(runtime, 'listAllRefunds', async ({ event, tenant, services }) => {
    const query = readListQuery(event, REFUND_ID, DATES);
    if ('detail' in query) return problem('invalid_request', query);
    return listResponse(query, await listRefunds(services, tenant, query.page), refundView);
  });

export const listRefundsEndpoint = (runtime: Runtime): Endpoint =>
  tenantEndpoint(runtime, 'listRefunds', async (call) => {
    const query = readListQuery(call.event, REFUND_ID, []);
    if ('detail' in query) return problem('invalid_request', query);
    const address = paymentInPath(call);
    const page = address && (await listRefundsOfPayment(call.services, address, query.page));
    return page ? listResponse(query, page, refundView) : problem('payment_not_found');
  });

function listResponse<Entry>(
  { cursorSuffix }: ListQuery,
  listing: Listing<Entry>,
  view: (entry: Entry) => unknown,
): HttpResponse {
  if (listing === 'notReady') return problem('list_not_ready');
  const { entries, nextAfter } = listing;
  return json(200, { data: entries.map(view), nextCursor: nextAfter ? nextAfter + cursorSuffix : null });
}
