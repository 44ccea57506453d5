import { movementsIn } from '../../lib/payments/movements/journal.js';
import { toRecord } from '../../lib/payments/store/items.js';
import { isLive } from './referee.js';
import { MINUTE } from './scheduler.js';
import { holdsMoney, ourStatusOf } from './watcher.js';

/** Judges a finished schedule by Stripe's ledger. */
export async function checkPromises(service, purchases) {
  const { world, referee, stripe } = service;
  for (const request of referee.requests) checkRequest(service, request);
  const differences = differencesOf(service);
  world.require(!differences, 'unrecorded charge', () => differences);
  world.count('charges', openIntentsOf(service).filter(holdsMoney).length);
  world.count('refunds', stripe.refunds.filter((refund) => referee.atStripe.histories.has(refund)).length);
  world.count('disputes', stripe.disputes.length);
  checkAlarms(service);
  if (!differences) checkBooks(service);
  await checkTenants(service);
  for (const purchase of purchases) await checkReferenceIsFree(purchase);
}

function checkRequest({ world }, request) {
  const { name, storedResponses, wasToldNo, toldStatus } = request;
  const distinct = [...new Set(storedResponses)];
  world.require(distinct.length <= 1, 'changed response', () => `${name} was told ${distinct.join(' and ')}`);
  world.require(!(wasToldNo && request.hasCaptured), 'false response', () => `${name} captured, yet got ${wasToldNo}`);
  const isVoided = request.wasVoidedByUs && !request.isBeingCanceled;
  const wasPromised = toldStatus === 'authorized' || toldStatus === 'requires_action';
  world.require(
    !(isVoided && wasPromised),
    'voided payment',
    () => `${name} was told ${toldStatus}, and we canceled it`,
  );
}

/** Our intents in the deployment's account that have money, or wait for their shopper. */
const openIntentsOf = ({ stripe, referee }) =>
  stripe.intents.filter(
    (intent) => referee.atStripe.histories.has(intent) && (holdsMoney(intent) || intent.status === 'requires_action'),
  );

/** What another Stripe account has made, that account alone can tell. */
const recordsOf = ({ referee }) =>
  [...referee.records.values()].filter(({ paymentId }) => !referee.requestOf(paymentId).isElsewhere).map(toRecord);

/** How our records differ from Stripe's ledger, if they do. */
export function differencesOf(service) {
  const { stripe } = service;
  const disputed = (disputes) => disputes.map(({ id, status }) => `${id} ${status}`);
  const ledger = openIntentsOf(service).flatMap((intent) => {
    const { id, status, amount, amount_received: captured, refunds, disputes } = intent;
    const line = [id, ourStatusOf(status), amount, captured, stripe.refundedOf(id), ...disputed(disputes)].join(' ');
    return [line, ...refunds.map((refund) => `${refund.id} ${refund.status} ${refund.amount}`)];
  });
  const isWronglyCanceled = ({ status, providerId }) =>
    status === 'canceled' && providerId && stripe.byId.get(providerId).status !== 'canceled';
  const records = recordsOf(service)
    .filter((record) => (record.kind === 'refund' ? record.providerId : isLive(record) || isWronglyCanceled(record)))
    .map(({ kind, providerId, status, amount, amountCaptured, amountRefunded, disputes }) => {
      const totals = kind === 'payment' ? [amountCaptured, amountRefunded, ...disputed(disputes)] : [];
      return [providerId, status, amount, ...totals].join(' ');
    });
  const [missing, wrong] = [
    ledger.filter((line) => !records.includes(line)),
    records.filter((line) => !ledger.includes(line)),
  ];
  const isSame = missing.length === 0 && ledger.length === records.length;
  return isSame ? undefined : `only Stripe has [${missing}], only we have [${wrong}]`;
}

export const unresolvedOf = (service, kind) =>
  recordsOf(service).filter((record) => record.kind === kind && record.status === 'unresolved');

/** Each time that money moved is stored once. Its time is Stripe's, or ours when the response came. */
function checkBooks({ world, stripe, referee }) {
  const rows = [...world.dynamoDB.tables.payments.items.values()]
    .filter(({ checkShard }) => checkShard?.includes('#moved#'))
    .flatMap(movementsIn)
    .filter(({ paymentId }) => !referee.requestOf(paymentId).isElsewhere);
  const moved = stripe.movements.filter(({ intentId }) => referee.atStripe.histories.has(stripe.byId.get(intentId)));
  world.require(rows.length === moved.length, 'books', () => `${rows.length} rows stand for ${moved.length} movements`);
  for (const { type, amount, atMs, objectId } of moved) {
    const row = rows.find((row) => row.type === type && row.providerId === objectId && row.amount === amount);
    const isOnTime = Math.abs(row?.movedAtMs - atMs) < world.maxSkewMs + 3 * MINUTE;
    world.require(isOnTime, 'books', () => `the ${type} of ${objectId} is dated ${row?.movedAtMs}, not ${atMs}`);
  }
}

function checkAlarms(service) {
  const { world, referee } = service;
  const { DuplicateCharges, StuckOutcomes } = referee.alarms;
  for (const { object, mustAlarm } of referee.atStripe.surprises) {
    const hasAlarm = DuplicateCharges.some((line) => line.includes(object.id));
    world.require(hasAlarm || !mustAlarm(), 'no alarm', () => `${object.id} moved money after its request had ended`);
  }
  for (const { id } of unresolvedOf(service, 'refund')) {
    world.count('refundsForAnOperator');
    world.require(StuckOutcomes.length > 0, 'no alarm', () => `${id} waits for an operator`);
  }
}

async function checkTenants(service) {
  const { world, referee } = service;
  const [user, other] = world.random.pick([
    ['ann', 'bob'],
    ['bob', 'ann'],
  ]);
  const list = await service.call('listPayments', { method: 'GET', path: '/payments?limit=100', user });
  const { data } = JSON.parse(list.body);
  const strange = data.find(({ id }) => referee.requestOf(id).user !== user);
  world.require(!strange, 'tenants', () => `${user} lists ${strange.id}`);
  const isListed = ({ id }) => data.some(({ providerId }) => providerId === id);
  const unlisted = openIntentsOf(service).find((intent) => intent.description === user && !isListed(intent));
  world.require(!unlisted, 'unrecorded charge', () => `${user} does not list ${unlisted.id}`);
  if (data.length === 0) return;
  const read = await service.call('getPayment', { method: 'GET', user: other, id: data[0].id });
  world.require(read.statusCode === 404, 'tenants', () => `${other} read ${read.body}`);
}

/** Long afterwards, one more key can pay an order if nothing else can. The referee sees it if it pays a paid one. */
async function checkReferenceIsFree(purchase) {
  const { reference, payments, world, service } = purchase;
  if (!reference || payments.some(({ isElsewhere }) => isElsewhere)) return;
  const mayStillPay = (intent) =>
    holdsMoney(intent) ||
    (intent.status !== 'canceled' && service.referee.atStripe.hasHad({ objects: [intent] }, 'requires_action'));
  const isHeld = payments.some(({ objects }) => objects.some(mayStillPay));
  const told = await purchase.newPayment({ paymentMethod: 'pm_card_visa' }).sendUntilFinal();
  world.require(isHeld || told?.statusCode === 201, 'stuck reference', () => `${reference}: ${JSON.stringify(told)}`);
}
