import {
  type Listing,
  listMovements,
  listPayments,
  listRefunds,
  listRefundsOfPayment,
  MOVEMENT_CURSOR,
  PAYMENT_ID,
  type PageRequest,
  REFUND_ID,
} from '../../payments/index.js';
import { ROUTES } from '../contract/definition.js';
import { json, problem } from '../contract/responses.js';
import { paymentInPath, type TenantCall, tenantEndpoint } from './endpoint.js';
import { readListQuery } from './paging.js';
import { listedPayment, movementView, refundView } from './views.js';

const listEndpoint = <Entry>(
  name: Extract<keyof typeof ROUTES, `list${string}`>,
  idPattern: RegExp,
  view: (entry: Entry) => unknown,
  list: (call: TenantCall, request: PageRequest) => Promise<Listing<Entry> | undefined>,
) =>
  tenantEndpoint(name, async (call) => {
    const query = readListQuery(call.event, ROUTES[name].query, idPattern);
    if ('detail' in query) return problem('invalid_request', query);
    const listing = await list(call, { ...query, tenant: call.tenant });
    if (!listing) return problem('payment_not_found');
    if (listing === 'notReady') return problem('list_not_ready');
    const { entries, nextAfter } = listing;
    return json(200, { data: entries.map(view), nextCursor: nextAfter ? nextAfter + query.cursorSuffix : null });
  });

export const LIST_ENDPOINTS = {
  listPayments: listEndpoint('listPayments', PAYMENT_ID, listedPayment, listPayments),
  listAllRefunds: listEndpoint('listAllRefunds', REFUND_ID, refundView, listRefunds),
  listMovements: listEndpoint('listMovements', MOVEMENT_CURSOR, movementView, listMovements),
  listRefunds: listEndpoint('listRefunds', REFUND_ID, refundView, async (call, request) => {
    const payment = paymentInPath(call);
    return payment && listRefundsOfPayment(call, payment, request);
  }),
};
