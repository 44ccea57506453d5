import { readFileSync } from 'node:fs';
import { Command, CommanderError, type CommandUnknownOpts } from '@commander-js/extra-typings';
import { packagePath } from '../../shared/package-files.js';
import { clearProgress, plain, printJson } from '../terminal.js';
import { check } from './check.js';
import { usageError } from './command.js';
import { failureOf } from './failure.js';
import { inspect } from './inspect.js';
import { cancel, capture, pay, refund } from './pay.js';
import { serve } from './serve.js';

const EXIT_CODES = `
Exit codes: 0 done; 1 refused, failed, or a problem was found; 2 bad usage;
3 the outcome is unknown, so do not use a new key; 4 the payment or refund is not finished yet.`;

const REPEATABLE = ['--metadata', '--header'];

/** Runs the command line, and leaves its result in `process.exitCode`. */
export async function main(parameters: string[]): Promise<void> {
  const commands: CommandUnknownOpts[] = [serve, pay, capture, cancel, refund, inspect, check];
  // The operator's commands load several AWS clients, which the others should not wait for.
  if (!commands.some((command) => command.name() === parameters[0])) {
    const modules = await Promise.all([import('./ops.js'), import('./export.js'), import('./verify.js')]);
    commands.push(...modules.map(({ command }) => command));
  }
  const program = new Command('idempotent-payments')
    .version(JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).version)
    .enablePositionalOptions()
    .addHelpText('afterAll', EXIT_CODES)
    .hook('preAction', (_, command) => refuseSlips(command, parameters));
  for (const command of commands) program.addCommand(command);
  throwInsteadOfExiting(program);

  await program.parseAsync(parameters, { from: 'user' }).catch((error) => {
    clearProgress();
    const { exitCode, ...failure } = failureOf(error);
    process.exitCode = exitCode;
    if (error instanceof CommanderError && /help|version/.test(error.code)) return;
    // The reader has had enough, as in `export payments | head`.
    if (error.code === 'EPIPE') return;
    if (parameters.includes('--json')) printJson({ error: failure });
    else console.error(plain(failure.message));
  });
}

function throwInsteadOfExiting(command: CommandUnknownOpts): void {
  command.exitOverride().configureOutput({ outputError() {} });
  command.commands.forEach(throwInsteadOfExiting);
}

/** Commander would let `--amount 5 --amount 500` charge 500, and take `--json` for the key in `--key $UNSET --json`. */
function refuseSlips({ options }: CommandUnknownOpts, parameters: readonly string[]): void {
  for (const { long = '', required } of options) {
    const uses = parameters.filter((each) => each === long || each.startsWith(`${long}=`));
    if (uses.length > 1 && !REPEATABLE.includes(long)) throw usageError(`${long} was given twice.`);
    const lacksValue = parameters.some((each, index) => each === long && /^-./.test(parameters[index + 1] ?? ''));
    if (required && lacksValue) throw usageError(`${long} needs a value. One with a dash goes as ${long}=-value.`);
  }
}
