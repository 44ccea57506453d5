import type { Context } from 'aws-lambda';
import { migrate, type Report, reconcile, settle } from '../../payments/index.js';
import type { ReconcileEvent } from '../contract/definition.js';
import { LogLine } from '../runtime/log.js';
import { type Runtime, servicesFor } from '../runtime/runtime.js';
import { reportFailure } from './endpoint.js';

export function reconcileHandler(runtime: Runtime): (event: ReconcileEvent, context: Context) => Promise<void> {
  return async (event, context) => {
    const services = servicesFor(runtime, context);
    const labels = event.task ? { task: event.task } : { shard: event.shard ?? 0 };
    const newLine = () => new LogLine(runtime, 'reconcile', context.awsRequestId).add(labels);
    const logFailure = (providerId: string, error: unknown) => newLine().add({ providerId }).fail(error).write();

    function log({ repaired, failed, stuck, lagMs, errors }: Report): void {
      const line = newLine().measure('RecordsRepaired', repaired).measure('UnrecordedObjects', failed);
      if (stuck > 0) line.measure('StuckOutcomes', stuck);
      if (lagMs !== undefined) line.measure('ReconcilerLag', Math.round(lagMs / 1000));
      for (const error of errors) reportFailure({ runtime, log: line }, error);
      // Most runs of `settle` find nothing to do, and it runs every minute.
      if (!event.task || repaired + failed + stuck + errors.length > 0) line.write();
    }

    async function migrateAndLog(): Promise<void> {
      try {
        const { migrated, finished } = await migrate(services);
        const line = newLine().add({ migrated, finished: String(finished) });
        if (migrated > 0) line.write();
      } catch (error) {
        newLine().fail(error).write();
      }
    }

    switch (event.task) {
      case undefined:
        return log(await reconcile(services, event.shard ?? 0, logFailure));
      case 'migrate':
        return migrateAndLog();
      case 'settle':
        await Promise.all([settle(services, logFailure).then(log), migrateAndLog()]);
    }
  };
}
