import { invalid, missing, reply, stripeError, wrongState } from './stripe-replies.js';

const declined = (declineCode, code = 'card_declined') => ({
  httpStatus: 402,
  error: { type: 'card_error', code, decline_code: declineCode, message: 'Your card was declined.' },
});
const UNUSABLE = { type: 'invalid_request_error', param: 'payment_method', message: 'It cannot be used again.' };

/** What confirming does. The `pm_card_` ids are Stripe's own test ids, and the others are the model's. */
const METHODS = new Map(
  Object.entries({
    pm_card_visa: { status: 'succeeded' },
    pm_card_pendingRefund: { status: 'succeeded' },
    pm_card_authenticationRequired: { status: 'requires_action' },
    pm_card_visa_chargeDeclined: declined('generic_decline'),
    pm_card_visa_chargeDeclinedInsufficientFunds: declined('insufficient_funds'),
    pm_bank_processing: { status: 'processing' },
    pm_redirect: { status: 'requires_action', needsReturnUrl: true },
    // A 400 that carries an intent, with and without `last_payment_error`.
    pm_unusable: { httpStatus: 400, error: UNUSABLE },
    pm_unusableSilently: { httpStatus: 400, error: UNUSABLE, isSilent: true },
  }),
);
const CONFIRMABLE = ['requires_payment_method', 'requires_confirmation', 'requires_action'];

const isOffSession = (form) => form.has('off_session') && form.get('off_session') !== 'false';
const methodOf = (form, ledger, intent) =>
  form.get('payment_method') ?? ledger.confirmationTokens.get(form.get('confirmation_token')) ?? intent.payment_method;

/** Why these parameters cannot confirm an intent with these settings, if they cannot. */
export function refusalOf(form, ledger, intent) {
  const known = { payment_method: METHODS, confirmation_token: ledger.confirmationTokens };
  const unknown = Object.keys(known).find((name) => form.has(name) && !known[name].has(form.get(name)));
  if (unknown) return missing(unknown, form.get(unknown));
  if (isOffSession(form) && (form.get('setup_future_usage') ?? intent.setup_future_usage))
    return invalid('setup_future_usage', 'You cannot confirm with off_session=true when setup_future_usage is set.');
  const method = methodOf(form, ledger, intent);
  if (!method) return invalid('payment_method', 'A confirmation needs a payment method.', 'parameter_missing');
  const neverRedirects = intent.automatic_payment_methods?.allow_redirects === 'never' || isOffSession(form);
  const mayRedirect = !neverRedirects || METHODS.get(form.get('payment_method'))?.needsReturnUrl;
  return mayRedirect && !form.has('return_url')
    ? invalid(undefined, 'This confirmation needs a return_url.')
    : undefined;
}

/** The first half of a confirm. A confirmation token can be used once. */
export function takeMethod(form, ledger, intent) {
  const method = methodOf(form, ledger, intent);
  ledger.confirmationTokens.delete(form.get('confirmation_token'));
  return method;
}

/** The intent's fields after the bank has answered, and the error, if any, that the request ends in. */
export function outcomeOf(form, ledger, intent, method) {
  const answer = METHODS.get(ledger.bankAnswers.shift() ?? method);
  const asksShopper = answer.status === 'requires_action';
  const { status, error, httpStatus, isSilent } =
    asksShopper && isOffSession(form) ? declined('authentication_required', 'authentication_required') : answer;
  if (error) {
    const last_payment_error = isSilent ? null : { ...error, payment_method: { id: method } };
    const fields = { status: 'requires_payment_method', payment_method: null, last_payment_error };
    return { fields, httpStatus, error: last_payment_error ?? error };
  }
  const redirect_to_url = { url: 'https://hooks.stripe.test/authenticate', return_url: form.get('return_url') };
  const action = form.has('return_url') ? { type: 'redirect_to_url', redirect_to_url } : { type: 'use_stripe_sdk' };
  const isHeld = status === 'succeeded' && intent.capture_method === 'manual';
  const next_action = asksShopper ? action : null;
  return { fields: { status: isHeld ? 'requires_capture' : status, payment_method: method, next_action } };
}

export const replyTo = ({ error, httpStatus }, intent) =>
  error ? stripeError(httpStatus, { ...error, payment_intent: intent }) : reply(200, intent);

/** An intent that has charged, may still charge or is canceled refuses every confirm, however late it comes. */
export function confirm(form, ledger, intent, takenMethod) {
  intent.confirms.push(intent.status);
  if (CONFIRMABLE.includes(intent.status) && intent.confirms.length > ledger.confirmLimit)
    ledger.cancel(intent.id, 'automatic');
  if (!CONFIRMABLE.includes(intent.status)) return wrongState(intent, 'confirm');
  const refusal = !takenMethod && refusalOf(form, ledger, intent);
  if (refusal) return refusal;
  const outcome = outcomeOf(form, ledger, intent, takenMethod ?? takeMethod(form, ledger, intent));
  return replyTo(outcome, ledger.setStatus(intent.id, outcome.fields.status, outcome.fields));
}

/** Puts the payment method on the intent and stops there. The returned function does the rest. */
export function confirmHalf(form, ledger, intent) {
  if (!CONFIRMABLE.includes(intent.status) || refusalOf(form, ledger, intent)) return () => {};
  const payment_method = takeMethod(form, ledger, intent);
  ledger.setStatus(intent.id, 'requires_confirmation', { payment_method });
  return () => confirm(form, ledger, intent, payment_method);
}
