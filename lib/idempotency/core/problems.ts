/** Why a request did not run, or why its result was not kept. */
export const KEY_DETAILS = {
  idempotency_key_missing:
    'The request has no idempotency key, so it did not run. If it was sent before with a key, send that same key. Otherwise make one, such as a UUID, and keep it for every retry.',
  idempotency_key_invalid: 'The idempotency key must be a non-empty string or a safe integer.',
  idempotency_key_in_use:
    'A request with this idempotency key is still running. Send it again shortly, with the same key.',
  idempotency_key_reused:
    'This idempotency key belongs to a different request, so this one did not run. Resend the first request unchanged to get its response. If that is a rejection, send the corrected request with a new key. If it is a success, a new key would do the work a second time.',
  idempotency_key_expired:
    'This idempotency key is older than the time for which keys are kept, so nothing ran now. An earlier request with it may have taken effect: find that out before you send the operation again. If the key is new, correct the clock of the machine that made it.',
  write_conflict:
    'The data changed while the request ran, so its changes were not saved. Send it again with the same key.',
  idempotency_outcome_unknown:
    'An earlier attempt with this key may have taken effect, so it will not run again and retrying does not help. Do not repeat it under another key. The operator of this service must find out what happened.',
  idempotency_result_not_stored:
    'The request with this key ran and took effect, but its result was not stored and cannot be replayed. Do not repeat it under another key.',
  idempotency_tenant_unknown:
    "The server cannot tell who is calling. It needs an authorizer, a `tenant` function that returns a string or an integer, or `tenant: 'global'`.",
  store_unavailable:
    'The database failed or did not respond in time, so the outcome is unknown. Send the request again with the same key.',
  timed_out: 'The request ran out of time, so its outcome is unknown. Send it again with the same key.',
};

export type KeyProblemCode = keyof typeof KEY_DETAILS;

/** Whether to send the same again. */
export const isRetryable = (code: KeyProblemCode): boolean =>
  ['idempotency_key_in_use', 'write_conflict', 'store_unavailable', 'timed_out'].includes(code);

/** The detail of `idempotency_key_reused` while the first request has no final response. */
export const REUSED_WHILE_UNKNOWN =
  'This idempotency key belongs to a different request, which may have taken effect. This one did not run. Resend the first request unchanged, with the same key, until it gets a final response.';

/** What follows the name of a step that waits for repair, by the step's state. */
export const STEP_DETAILS = {
  started:
    'may have taken effect, so it will not run again and retrying does not help. The operator of this service must find out what happened.',
  notStored:
    'took effect, but its result could not be stored, so it will not run again. The operator of this service must supply the result.',
};
