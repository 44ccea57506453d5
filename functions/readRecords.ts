import { byRoute } from '../lib/api/routes/endpoint.js';
import { inspectKeyEndpoint } from '../lib/api/routes/inspect-key.js';
import { LIST_ENDPOINTS } from '../lib/api/routes/lists.js';
import { runtimeFromEnvironment } from '../lib/api/runtime/runtime.js';

export const handler = byRoute({ ...LIST_ENDPOINTS, inspectKey: inspectKeyEndpoint })(runtimeFromEnvironment());
