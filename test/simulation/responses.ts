import { holdsMoney } from './watcher.js';

/** Judges one response by what Stripe's ledger shows at that moment. The watcher sees a "no" that turns false. */
export function checkResponse(request, { statusCode, body }, told, actor) {
  const { world, action, name, service } = request;
  if (told.code === 'outcome_unknown') {
    const hasAlarm = actor.logs.some((line) => line.includes('UnknownOutcomes'));
    world.require(hasAlarm, 'no alarm', () => actor.name);
  }
  if (statusCode === 503 || (statusCode === 409 && told.retryable)) return;

  world.count(`${action} ${statusCode}`);
  const isTrue = statusCode === 412 ? isExpired : TRUTHS[action][statusCode];
  // The watcher has judged whatever came before a charge against Stripe's word, and no response can be right after it.
  const isMoot = (service.referee.requestOf(request.paymentId) ?? request).isBreached;
  const describe = () => `${name} was told ${statusCode} ${body}`;
  world.require(isTrue?.(request, told, service.referee) || isMoot, 'false response', describe);
  if (![404, 409, 412].includes(statusCode)) request.storedResponses.push(`${statusCode} ${body}`);
  if (action !== 'createPayment' || statusCode !== 201) return;
  request.toldStatus = told.status;
  const hasCause = request.wasEndedByOthers || request.isBeingCanceled;
  world.require(told.status !== 'canceled' || hasCause, 'lost decline', describe);
}

const isExpired = ({ isTimed, createdAtMs, ttlMs, world }) =>
  isTimed && world.nowMs - createdAtMs > ttlMs - 2 * world.maxSkewMs;

/** Whether the payment or refund is recorded, and is one that Stripe made for `maker` and has had in that status. */
function describes(maker, told, referee) {
  const isRecorded = referee.records.has(told.id) && referee.requestOf(told.id) === maker;
  if (told.status === 'canceled' && !told.paymentId) return isRecorded && endsPayment(maker, told);
  const object = maker.objects.find(({ id }) => id === told.providerId);
  return isRecorded && object?.amount === told.amount && referee.atStripe.hasHad({ objects: [object] }, told.status);
}

/** A payment that is said to be over must hold no money now, and must never take any. */
function endsPayment(payment, told) {
  payment.wasToldNo = JSON.stringify(told);
  return !payment.objects.some(holdsMoney);
}

const paymentOf = ({ paymentId }, referee) => referee.requestOf(paymentId);

const TRUTHS = {
  createPayment: {
    201: describes,
    400: endsPayment,
    402(request, told, { atStripe }) {
      const codes = request.objects.flatMap((intent) => atStripe.histories.get(intent).declineCodes);
      return codes.includes(told.declineCode) && endsPayment(request, told);
    },
    409(request, { paymentId }, referee) {
      const holder = referee.requestOf(paymentId);
      return holder !== request && holder?.purchase === request.purchase;
    },
  },
  createRefund: {
    201(request, told, referee) {
      const { amount = told.amount, reference = null } = request.body;
      return describes(request, told, referee) && told.amount === amount && told.reference === reference;
    },
    400(request, told) {
      request.wasToldNo = JSON.stringify(told);
      return request.objects.length === 0;
    },
    409: (request, { refundId }, referee) => request.rivals.includes(referee.requestOf(refundId)),
  },
  capturePayment: {
    // Only one call can capture an intent, so only one key can get this.
    200(request, told, referee) {
      const { amount_received: received, amount } = paymentOf(request, referee).objects.find(holdsMoney) ?? {};
      const isCaptured = request.hasCaptured && told.status === 'succeeded' && told.amountCaptured === received;
      return isCaptured && received === (request.body.amount ?? amount);
    },
    400(request, told) {
      request.wasToldNo = JSON.stringify(told);
      return !request.hasCaptured;
    },
  },
  cancelPayment: {
    200: (request, told, referee) =>
      told.status === 'canceled' && describes(paymentOf(request, referee), told, referee),
    400: (request, _told, referee) => referee.atStripe.hasHad(paymentOf(request, referee), 'succeeded', 'processing'),
    // An attempt that could not reach the table has left nothing by which to find its payment.
    404: (request) => !request.paymentWasKnown,
  },
};
