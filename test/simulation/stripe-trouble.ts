import { stripeError } from '../support/stripe-model.js';
import { pickFault } from './network.js';
import { HOUR, MINUTE, SECOND } from './scheduler.js';

const LOST_SENDS = ['crashAfter', 'crashAfter', 'dropReply', 'delayReply', 'delayRequest', 'pause'];
const SERVER_ERRORS = ['after', 'instead', 'later', 'later', 'halfway', 'delayed'];
const BANK_ANSWERS = [
  ...['pm_card_visa', 'pm_card_visa', 'pm_card_visa_chargeDeclined', 'pm_card_visa_chargeDeclinedInsufficientFunds'],
  ...['pm_bank_processing', 'pm_bank_processing', 'pm_card_authenticationRequired'],
];

/** Gives a schedule's `troubleFor`. The calls that move money are few and matter most, so they get extra trouble. */
export function randomTrouble({ world, referee, stripe }) {
  const { random } = world;
  // A schedule with few kinds of trouble meets them often, and so reaches rare combinations.
  const allOrOne = (kinds) => random.pick([kinds, [random.pick(kinds)]]);
  const [lostSends, serverErrors] = [allOrOne(LOST_SENDS), allOrOne(SERVER_ERRORS)];
  const [lostSendChance, sendErrorChance] = random.pick([
    world.race ? [0.2, 0.4] : [0, 0],
    [0.5, 0],
    [0, 0.5],
    [0.4, 0.4],
    world.race ? [0, 0.6] : [0.8, 0.8],
  ]);
  // Such a bank declines a card at one confirm, and takes it at the next.
  if (world.race?.includes('confirm') ?? random.chance(0.2)) {
    stripe.bankAnswers = { shift: () => (world.isFaulty ? random.pick(BANK_ANSWERS) : undefined) };
  }

  function errorFor({ action, key }) {
    const early = (statuses, error = { message: 'No.' }) => ({ earlyError: stripeError(random.pick(statuses), error) });
    if (!action) return early([401, 429, 429, 500]);
    if (random.chance(0.25)) return early([401, 403, 429]);
    const hasRun = action === 'confirm' && referee.requestOf(key).objects.some(({ confirms }) => confirms.length > 0);
    if (hasRun && random.chance(0.5)) {
      // Validation comes before the idempotency layer, and the first send may have used up what it checks.
      return early([400], { param: 'payment_method', message: 'This PaymentMethod was already used.' });
    }
    const when = random.pick(serverErrors);
    // Stripe may finish a 500 at any later time, but a network holds a request for minutes at most.
    const limitsMs = when === 'delayed' ? [MINUTE] : [MINUTE, HOUR, 23 * HOUR, 72 * HOUR];
    const finish = { finishesAfterMs: 4 * SECOND + world.someTimeMs(...limitsMs), isBackdated: random.chance(0.7) };
    return {
      serverError: { when, on: action, status: random.pick([500, 500, 424]), ...(random.chance(0.85) && finish) },
    };
  }

  return (call) => {
    const isTarget = world.race?.includes(call.action) ?? call.movesMoney;
    const isTargeted = (chance) => isTarget && world.isFaulty && random.chance(chance);
    const fault = isTargeted(lostSendChance) ? random.pick(lostSends) : pickFault(world);
    const code = fault === 'dropRequest' && random.chance(0.3) ? 'ECONNREFUSED' : undefined;
    return { fault, code, ...((fault === 'serviceError' || isTargeted(sendErrorChance)) && errorFor(call)) };
  };
}
