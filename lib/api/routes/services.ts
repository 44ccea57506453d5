import { type Duplicate, type Provider, References, type Services } from '../../payments/index.js';
import { Deadline, type Timer } from '../../shared/deadline.js';
import { LogLine } from '../runtime/log.js';
import type { Runtime } from '../runtime/runtime.js';

/** Kept back from the payment code, to commit, or else to release the key and respond with a 503. */
const COMMIT_RESERVE_MS = 1000;

interface Invocation extends Timer {
  readonly functionName?: string;
  readonly awsRequestId?: string;
}

export function servicesFor(runtime: Runtime, invocation: Invocation = {}): Services {
  const { table, deployment } = runtime;
  const deadline = Deadline.of(invocation).minus(COMMIT_RESERVE_MS);
  let provider: Promise<Provider> | undefined;

  function onDuplicate({ id, providerId, duplicateProviderId }: Duplicate): void {
    const error = `${duplicateProviderId} moved money after ${id} (${providerId ?? 'unknown to the provider'}) was settled.`;
    new LogLine(runtime, invocation.functionName ?? '', invocation.awsRequestId ?? '')
      .add({ level: 'error', error, id, providerId: providerId ?? undefined, duplicateProviderId })
      .measure('DuplicateCharges')
      .write();
  }

  return {
    deployment,
    table,
    references: new References(table, deadline),
    deadline,
    provider() {
      provider ??= runtime.provider.connect(deadline);
      return provider;
    },
    onDuplicate,
  };
}
