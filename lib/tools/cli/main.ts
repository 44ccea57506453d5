import { readFile } from 'node:fs/promises';
import { packagePath } from '../../shared/package-files.js';
import { cancel, capture, refund } from './change-payment.js';
import { check } from './check.js';
import { type Command, EXIT, usageError } from './command.js';
import { exportRecords } from './export.js';
import { failureOf } from './failure.js';
import { inspect } from './inspect.js';
import { ops } from './ops.js';
import { pay } from './pay.js';
import { serve } from './serve.js';
import { plain, printJson } from './terminal.js';
import { verify } from './verify.js';

const COMMANDS = new Map<string | undefined, Command>(
  Object.entries({ serve, pay, capture, cancel, refund, inspect, check, ops, export: exportRecords, verify }),
);

const HELP = `Usage: idempotent-payments <command> [options]

  serve           Run the payments API on this machine.
  pay             Take a payment, here or on AWS.
  capture <id>    Take the money of an authorized payment.
  cancel <id>     Make sure that a payment can never take money.
  refund <id>     Give money back.
  inspect <key>   Say what became of an idempotency key.
  check <url>     Test any POST route against the Idempotency-Key contract.

For operators, across all tenants:

  ops <task>      Find out what is behind an alarm, and resolve it.
  export <kind>   Write the movements of money, the payments or the refunds as CSV or JSON.
  verify          Compare our records with the provider's.

Each command has its own --help.`;

/** Runs the command line, and returns its exit code. */
export async function main([name, ...parameters]: string[]): Promise<number> {
  const command = COMMANDS.get(name === 'help' ? parameters[0] : name);
  if (name === '--version') {
    console.log(JSON.parse(await readFile(packagePath('package.json'), 'utf8')).version);
    return EXIT.ok;
  }
  if (
    name === undefined ||
    name === 'help' ||
    [name, ...parameters].some((each) => each === '--help' || each === '-h')
  ) {
    console.log(command?.help ?? HELP);
    return name === undefined ? EXIT.usage : EXIT.ok;
  }
  try {
    if (!command)
      throw usageError(`There is no command "${name}". The commands are ${[...COMMANDS.keys()].join(', ')}.`);
    return await command.run(parameters);
  } catch (error) {
    const { exitCode, ...failure } = failureOf(error);
    if (parameters.includes('--json')) printJson({ error: failure });
    else console.error(plain(failure.message));
    return exitCode;
  }
}
