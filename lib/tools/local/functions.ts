import { join } from 'node:path';
import { FUNCTION_NAMES, FUNCTIONS, type FunctionName } from '../../api/contract/definition.js';
import { type Settings, toEnvironment } from '../../api/index.js';
import { functionFolder } from '../../shared/package-files.js';
import type { Connection } from '../../testing/internal.js';
import type { LocalConfig } from './config.js';
import { LocalFunction } from './local-function.js';
import { localTableName } from './storage.js';

export type Functions = Record<FunctionName, LocalFunction>;

/** What the stack would tell the functions. */
export function settingsFor(config: LocalConfig, deploymentId: string): Settings {
  const { mode, ttlSeconds, tenant, secretKey, webhookSecret, stripeApiUrl } = config;
  return {
    mode,
    deploymentId,
    keysTable: localTableName('keys'),
    paymentsTable: localTableName('payments'),
    sandboxTable: localTableName('sandbox'),
    ttlSeconds,
    shards: 1,
    tenant,
    secretKey,
    webhookSecret,
    stripeApiUrl,
  };
}

export function createFunctions(config: LocalConfig, connection: Connection, settings: Settings): Functions {
  const environment = { ...connection, ...toEnvironment(settings) };
  const functions = FUNCTION_NAMES.map((name) => {
    const timeoutMs = (config.timeoutSeconds ?? FUNCTIONS[name].timeoutSeconds) * 1000;
    return [name, new LocalFunction(name, join(functionFolder(name), 'index.js'), timeoutMs, environment)];
  });
  return Object.fromEntries(functions);
}
