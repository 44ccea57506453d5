import type { Settings } from '../../api/index.js';
import type { Connection } from '../../testing/internal.js';
import { readLocalConfig } from './config.js';
import { settingsFor } from './functions.js';
import { findStorage } from './storage.js';

export { pagesOfShard } from './table-stream.js';

/** The database and the settings of the runner that is running with this environment. Starts nothing. */
export async function connectToRunner(
  environment: NodeJS.ProcessEnv,
): Promise<{ connection: Connection; settings: Settings }> {
  const config = readLocalConfig(environment);
  const { connection, deploymentId } = await findStorage(config);
  return { connection, settings: settingsFor(config, deploymentId) };
}
