import { headerOf, type KeyStatus, readKey, readKeyHeader } from '../../idempotency/internal.js';
import { KEY_HEADER } from '../../shared/key-header.js';
import type { KeyStatusJson } from '../contract/json-types.js';
import { json, problem } from '../contract/responses.js';
import { tenantEndpoint } from './endpoint.js';
import { idsOfKey } from './keyed-outcomes.js';
import { listedPayment, refundView } from './views.js';

/** Says what became of a key. The key comes in its header, not in the path, to stay out of access logs. */
export const inspectKeyEndpoint = tenantEndpoint('inspectKey', async ({ runtime, event, tenant, table, deadline }) => {
  const keyTable = { client: runtime.client, tableName: runtime.settings.keysTable };
  const reading = readKeyHeader(headerOf(event, KEY_HEADER.toLowerCase()), KEY_HEADER);
  if ('code' in reading) return problem(reading.code, { detail: reading.detail });
  const key = await readKey(keyTable, tenant, reading.key, deadline);
  if (!key) return problem('idempotency_key_not_found');

  const { paymentId, refundId } = idsOfKey(key);
  const [payment, refund] = await Promise.all([
    paymentId && table.getPayment({ tenant, paymentId }, deadline),
    paymentId && refundId && table.get({ tenant, paymentId, id: refundId }, deadline),
  ]);
  const status: KeyStatusJson = {
    state: stateOf(key),
    hadNoEffect: key.state === 'refused' && !key.mayHaveRun,
    request: key.subject,
    attempts: key.attempt,
    startedAt: new Date(key.startedAtMs).toISOString(),
    expiresAt: new Date(key.expiresAtMs).toISOString(),
    responseStatus: Object(key.result).statusCode ?? null,
    paymentId: paymentId ?? null,
    payment: payment ? listedPayment(payment) : null,
    refund: refund && refund.kind === 'refund' ? refundView(refund) : null,
  };
  return json(200, status, { 'Cache-Control': 'no-store' });
});

function stateOf({ state, isRunning }: KeyStatus): KeyStatusJson['state'] {
  if (state === 'completed') return state;
  return isRunning ? 'running' : 'interrupted';
}
