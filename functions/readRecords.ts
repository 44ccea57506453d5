import { byRoute } from '../lib/api/routes/by-route.js';
import { inspectKeyEndpoint } from '../lib/api/routes/inspect-key.js';
import { listAllRefundsEndpoint, listPaymentsEndpoint, listRefundsEndpoint } from '../lib/api/routes/lists.js';
import { runtimeFromEnvironment } from '../lib/api/runtime/runtime.js';

export const handler = byRoute({
  listPayments: listPaymentsEndpoint,
  listRefunds: listRefundsEndpoint,
  listAllRefunds: listAllRefundsEndpoint,
  inspectKey: inspectKeyEndpoint,
})(runtimeFromEnvironment());
