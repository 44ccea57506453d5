import { type Command, usageError } from './command.js';
import { RANGE_HELP, STACK_HELP } from './operator-options.js';

const TASKS = ['status', 'unresolved', 'inspect', 'cancel', 'decide', 'logs', 'republish'] as const;

export const ops: Command = {
  help: `Usage: idempotent-payments ops <task> [options]

For whoever is on call. It works across all tenants, and docs/guides/on-call.md says when to use each task.

  status                  Check the provider's key, the reconciler and the delivery of events.
  unresolved              List the payments and refunds whose outcome is not known.
  inspect <id>            Show all that is known of a payment or a refund.
  cancel <payment id>     Make sure that a payment can never take money.
  decide <id>             End an unresolved refund, or a payment of an earlier release, that the provider cannot explain.
    --not-made            The provider's support has confirmed that it did not make it, and will not.
    --made <provider id>  It is this refund or payment at the provider.
  logs <metric|errors|id> Count the matching log lines by cause. Default: the last hour.
  republish               Publish the events of the dead-letter queue again.
    --from                Also publish the present state of all that has changed since then.
    --start-pipe          Start the pipe first, if it has stopped.

${RANGE_HELP}
${STACK_HELP}
  --json                  Print one line of JSON.

Exit codes: 0 done; 1 failed, too late, or status found a problem; 2 bad usage; 3 the provider cannot say yet.`,

  async run([name, ...parameters]) {
    const task = TASKS.find((each) => each === name);
    if (!task) throw usageError(`Start with a task: ${TASKS.join(', ')}. See --help.`);
    // Loaded here, so that the other commands do not wait for the AWS SDK.
    return (await import('./ops-tasks.js'))[task](parameters);
  },
};
