import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { basename, normalize } from 'node:path';
import { build } from 'esbuild';
import { packagePath } from '../../lib/shared/package-files.js';
import { MUTANTS } from './mutants.js';

const NETWORK_EDGES = ['dynamodb-client.ts', 'secrets-manager.ts', 'stripe-agent.ts'];
const pathOf = (name) => JSON.stringify(packagePath('test/simulation', name));

/** Bundles the simulation with the real source, or with one mutant's edit to it. Only the sockets are replaced. */
export async function bundleSimulation(name, mutant) {
  const [file, original, replacement] = MUTANTS[mutant]?.edit ?? [];
  let isEdited = false;

  async function load({ path }) {
    if (!path.startsWith(packagePath('lib'))) return undefined;
    const isEdge = NETWORK_EDGES.includes(basename(path));
    let contents = isEdge ? `export * from ${pathOf('edges.ts')};` : await readFile(path, 'utf8');
    contents = contents.replace("from 'stripe'", () => `from ${pathOf('stripe-sdk.ts')}`);
    contents = contents.replace(/from 'node:(timers|async_hooks)'/, () => `from ${pathOf('builtins.ts')}`);
    if (path.endsWith(normalize(`/${file}`))) {
      const edited = contents.replace(original, replacement);
      isEdited ||= edited !== contents;
      contents = edited;
    }
    return { contents, loader: 'ts' };
  }

  // Several test files bundle at once.
  const outfile = packagePath('.scratch/simulation', `${name}.cjs`);
  await build({
    entryPoints: [packagePath('test/simulation/worker.ts')],
    outfile,
    bundle: true,
    platform: 'node',
    mainFields: ['module', 'main'],
    plugins: [{ name: 'simulation', setup: (builder) => builder.onLoad({ filter: /\.ts$/ }, load) }],
  });
  if (mutant && !isEdited) throw new Error(`${file} no longer has what ${mutant} edits: ${original}`);
  return outfile;
}

/** Runs one of worker.ts's jobs. It needs a process of its own, because it takes over the clock. */
export async function runJob(bundle, name, options) {
  const child = fork(bundle, [name, JSON.stringify(options)], {
    execArgv: ['--max-semi-space-size=64'],
    env: {},
    serialization: 'advanced',
  });
  let result;
  child.on('message', (message) => {
    result = message;
  });
  await once(child, 'close');
  if (!result) throw new Error(`The simulation crashed in ${name} ${JSON.stringify(options)}.`);
  return result;
}
