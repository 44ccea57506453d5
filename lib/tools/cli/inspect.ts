import type { KeyStatus } from '../../client/index.js';
import { type Command, EXIT, parse } from './command.js';
import { API_HELP, API_OPTIONS, connect } from './connection.js';
import { paymentRows, refundRows } from './rows.js';
import { printJson, printRows } from './terminal.js';

const MEANING: Record<KeyStatus['state'], string> = {
  completed: 'completed: a resend gets the stored response',
  running: 'running: the outcome is not known yet, and a resend gets 409',
  interrupted: 'interrupted: no response is stored. Whether or not it took effect, send it again with this key',
};

const NO_EFFECT = 'interrupted: it was refused and did nothing. Send it again only if you still want it to take effect';

export const inspect: Command = {
  help: `Usage: idempotent-payments inspect <key> [options]

Says what became of one of your idempotency keys. Runs nothing.

${API_HELP}

A key that is not found is unused or expired. An expired key's payment may have been made.

Exit codes: 0 found; 1 not found, or no response; 2 bad usage.`,

  async run(parameters) {
    const { values, argument } = parse(parameters, API_OPTIONS, 'key');
    const { client, signal } = await connect(values);
    const status = await client.inspectKey(argument, { signal });
    const { paymentId, payment, refund } = status;
    const hasNoPayment = status.state === 'completed' || status.hadNoEffect;
    if (values.json) printJson(status);
    else {
      printRows([
        ['State', status.hadNoEffect ? NO_EFFECT : MEANING[status.state]],
        ['Request', status.request],
        ['Response', status.responseStatus ?? 'none yet'],
        ['Attempts', status.attempts],
        ['Started', status.startedAt],
        ['Expires', status.expiresAt],
        ...(payment
          ? paymentRows(payment)
          : [['Payment', hasNoPayment ? 'none' : `${paymentId ?? 'it'} is not recorded yet`]]),
        ...(refund ? refundRows(refund) : []),
      ]);
    }
    return EXIT.ok;
  },
};
