import { Option } from '@commander-js/extra-typings';
import { UserError } from '../../shared/user-error.js';

export const EXIT = { ok: 0, failed: 1, usage: 2, outcomeUnknown: 3, notFinished: 4 } as const;

export const usageError = (message: string): UserError => new UserError(message, EXIT.usage);

export const JSON_OPTION = new Option('--json', 'Print JSON, on one line.');
