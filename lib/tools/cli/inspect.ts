import type { KeyStatus } from '../../client/index.js';
import { printJson, printRows } from '../terminal.js';
import { apiCommand, connect } from './connection.js';
import { paymentRows, refundRows } from './rows.js';

const MEANING: Record<KeyStatus['state'], string> = {
  completed: 'completed: a resend gets the stored response',
  running: 'running: the outcome is not known yet, and a resend gets 409',
  interrupted: 'interrupted: no response is stored. Whether or not it took effect, send it again with this key',
};

const NO_EFFECT = 'interrupted: it was refused and did nothing. Send it again only if you still want it to take effect';

export const inspect = apiCommand('inspect')
  .description('Say what became of an idempotency key. One that is not found may have paid, and then expired.')
  .argument('<key>')
  .action(async (key, options) => {
    const { client, signal } = await connect(options);
    const status = await client.inspectKey(key, { signal });
    if (options.json) return printJson(status);
    const { state, hadNoEffect, paymentId, payment, refund } = status;
    const absent = state === 'completed' || hadNoEffect ? 'none' : `${paymentId ?? 'it'} is not recorded yet`;
    printRows([
      ['State', hadNoEffect ? NO_EFFECT : MEANING[state]],
      ['Request', status.request],
      ['Response', status.responseStatus ?? 'none yet'],
      ['Attempts', status.attempts],
      ['Started', status.startedAt],
      ['Expires', status.expiresAt],
      ...(payment ? paymentRows(payment) : [['Payment', absent]]),
      ...(refund ? refundRows(refund) : []),
    ]);
  });
