import { type ParseArgsConfig, parseArgs } from 'node:util';
import { UserError } from '../../shared/user-error.js';

export const EXIT = { ok: 0, failed: 1, usage: 2, outcomeUnknown: 3, notPaidYet: 4 } as const;

export interface Command {
  readonly help: string;
  /** Returns the exit code. */
  run(parameters: string[]): Promise<number>;
}

export const usageError = (message: string): UserError => new UserError(message, EXIT.usage);

type Options = NonNullable<ParseArgsConfig['options']>;

/** Parses options, and one positional `argument` if it is given a name. */
export function parse<Given extends Options>(args: string[], options: Given, argumentName?: string) {
  try {
    const parsed = parseArgs({ args, options, allowPositionals: true, tokens: true });
    // Otherwise the last one would win, and `--amount 5 --amount 500` would charge 500.
    const names = parsed.tokens.flatMap((token) => (token.kind === 'option' ? token.name : []));
    const repeated = names.find((name, index) => !options[name]?.multiple && names.indexOf(name) < index);
    if (repeated) throw new Error(`--${repeated} was given twice`);
    if (parsed.positionals.length === (argumentName ? 1 : 0))
      return { ...parsed, argument: parsed.positionals[0] ?? '' };
    throw new Error(argumentName ? `Give exactly one ${argumentName}` : 'Give only options');
  } catch (error) {
    throw usageError(`${(error as Error).message.split(/\.\s/, 1)[0]}. See --help.`);
  }
}
