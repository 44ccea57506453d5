import { randomUUID } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { HOUR, MINUTE, useDeployment } from '../support/deployment.js';
import { ORDER } from '../support/runner.js';

describe('on Stripe', () => {
  const service = useDeployment();
  const recordOf = async ({ providerId }) =>
    (await service.records()).find((record) => record.providerId === providerId);
  const paid = async (paymentMethod = 'pm_card_visa') =>
    (await service.api.pay(undefined, { ...ORDER, paymentMethod })).json;

  function reconcileAfter(timeMs, api = service.api) {
    service.pass(timeMs);
    return api.reconcile();
  }

  test('records reach their end with no webhook, and are then read no more', async () => {
    const [processing, confirmable, refunded] = [
      await paid('pm_bank_processing'),
      await paid('pm_card_authenticationRequired'),
      await paid(),
    ];
    const { json: refund } = await service.api.refund(refunded.id);
    service.ledger.setStatus(processing.providerId, 'succeeded');
    service.ledger.setStatus(confirmable.providerId, 'requires_payment_method');
    // Out of the scan's reach, so that only its check can find it.
    service.ledger.setStatus(refund.providerId, 'failed', { created: 1 });
    await reconcileAfter(MINUTE);
    expect(await Promise.all([processing, confirmable, refunded].map(recordOf))).toMatchObject([
      { status: 'succeeded' },
      { status: 'failed' },
      { amountRefunded: 0 },
    ]);
    service.ledger.setStatus(confirmable.providerId, 'succeeded');
    await reconcileAfter(MINUTE);
    expect((await recordOf(confirmable)).status).toBe('succeeded');
    service.stripeFaults.calls.length = 0;
    await reconcileAfter(HOUR);
    expect(
      service
        .stripeReads()
        .map(({ operation }) => operation)
        .sort(),
    ).toEqual(['GET /v1/disputes', 'GET /v1/refunds']);
  });

  test('while its key is refused it says so, falls behind, and loses nothing', async () => {
    const missed = service.ledger.addRefund(service.ledger.byId.get((await paid()).providerId), { amount: 5 });
    const revoked = service.deploy({ secretKey: 'sk_test_revoked' });
    await reconcileAfter(2 * HOUR, revoked);
    expect([revoked.total('RejectedCredentials'), revoked.total('ReconcilerLag') > 3600]).toEqual([1, true]);
    await service.api.reconcile();
    expect(await recordOf({ providerId: missed.id })).toMatchObject({ status: 'succeeded' });
  });
});

describe('on the sandbox', () => {
  const service = useDeployment('sandbox');
  const pay = (paymentMethod, key) => service.api.pay(key, { ...ORDER, paymentMethod });
  const now = async (id) => (await service.api.get(`/payments/${id}`)).json;

  test('a lost reply is a 503, then a success with no retry, then the same payment for a retry', async () => {
    const key = randomUUID();
    const { paymentId } = (await pay('pm_sandbox_lostReply', key)).json;
    expect((await now(paymentId)).status).toBe('unresolved');
    service.pass(16 * MINUTE);
    await service.api.settle();
    expect([(await now(paymentId)).status, (await pay('pm_sandbox_lostReply', key)).status]).toEqual([
      'succeeded',
      201,
    ]);
    expect(await service.database.items('idempotent-payments-sandbox')).toHaveLength(1);
  });

  test("Stripe's test ids, and its own, behave as their names say", async () => {
    const endings = {
      pm_sandbox_processing: 'processing',
      pm_card_refundFail: 'succeeded',
      pm_card_visa_chargeDeclined: 'payment_declined',
      pm_card_authenticationRequired: 'requires_action',
      pm_1Real: 'invalid_request',
      constructor: 'invalid_request',
    };
    const responses = await Promise.all(Object.keys(endings).map((id) => pay(id)));
    expect(responses.map(({ json }) => json.code ?? json.status)).toEqual(Object.values(endings));
    expect((await service.api.pay(undefined, { ...ORDER, amount: 49 })).json.detail).toContain('at least 50');
    const [processing, bouncing] = responses.map(({ json }) => json.id);
    await service.api.refund(bouncing);
    expect((await now(bouncing)).amountRefunded).toBe(ORDER.amount);
    service.pass(MINUTE);
    await service.api.reconcile();
    expect([await now(processing), await now(bouncing)]).toMatchObject([
      { status: 'succeeded', livemode: false },
      { amountRefunded: 0 },
    ]);
    expect((await service.api.get(`/payments/${bouncing}/refunds`)).json.data).toMatchObject([
      { status: 'failed', failureReason: 'expired_or_canceled_card' },
    ]);
    expect((await service.api.webhook('{}')).status).toBe(403);
  });
});
