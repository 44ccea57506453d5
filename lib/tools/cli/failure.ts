import { CommanderError } from '@commander-js/extra-typings';
import { OutcomeUnknownError, PaymentsError } from '../../client/index.js';
import { explainUnknownOutcome } from '../../client/internal.js';
import { UserError } from '../../shared/user-error.js';
import { EXIT } from './command.js';

/** An error as the command line reports it: its exit code, its one line, and the other members for `--json`. */
export function failureOf(error: unknown): { exitCode: number; message: string } & Record<string, unknown> {
  if (error instanceof UserError) return { exitCode: error.exitCode, message: error.message };
  if (error instanceof CommanderError) {
    const [cause = '', advice = 'See --help.'] = error.message.replace(/^error: /, '').split(/\n\((Did you .*)\)$/);
    const message = `${cause.replace(/^./, (first) => first.toUpperCase()).replace(/\.$/, '')}. ${advice}`;
    return { exitCode: error.exitCode && EXIT.usage, message };
  }
  if (error instanceof PaymentsError) {
    const { problem, status, paymentId, refundId } = error;
    const id = refundId ? ` (refundId: ${refundId})` : paymentId && ` (paymentId: ${paymentId})`;
    const detail = withOptionNames(error.message);
    const message = `${problem ? `${problem.code}: ` : ''}${detail}${id ?? ''}`;
    return { exitCode: EXIT.failed, status, ...problem, message };
  }
  if (error instanceof OutcomeUnknownError) {
    const { idempotencyKey, reason, retryable, paymentId, refundId } = error;
    const message = explainUnknownOutcome(error, `Run the same command with ${keyOption(idempotencyKey)}`);
    const members = { code: 'outcome_unknown', reason, retryable, idempotencyKey, paymentId, refundId };
    return { exitCode: EXIT.outcomeUnknown, ...members, message };
  }
  // The client rejects a bad key, token or id with a TypeError, before anything is sent.
  return { exitCode: error instanceof TypeError ? EXIT.usage : EXIT.failed, message: (error as Error).message };
}

/** The API asks for a member of the JSON body, which here is an option. */
const withOptionNames = (detail: string): string =>
  detail.replace(/^amountUnit:/, '--amount-unit:').replace('"amountUnit": "stripe"', '--amount-unit stripe');

/** Quoted for a shell, since a key that loses a `$` or a space on its way back is a new key. */
function keyOption(key: string): string {
  return /^\w[\w.:-]*$/.test(key) ? `--key ${key}` : `--key='${key.replaceAll("'", "'\\''")}'`;
}
