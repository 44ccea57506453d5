import { readdir, rm } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { join, relative } from 'node:path';
import { gzipSync } from 'node:zlib';
import type { Plugin } from 'esbuild';
import { packagePath } from '../../shared/package-files.js';
import { bundle, writeOutput } from './output.js';

/**
 * The AWS SDK imports these only in a browser, or when the environment holds no credentials, and Lambda's always does.
 * Bundled, they would add 50 KB of other protocols and several files to every cold start.
 */
const NEVER_LOADED_ON_LAMBDA = [
  ...['http', 'ini', 'process', 'sso', 'web-identity'].map((source) => `@aws-sdk/credential-provider-${source}`),
  '@smithy/credential-provider-imds',
  'bowser',
];

/** Bundles Lambda handlers, SDKs included, each into its own folder as `index.js` and the chunks that it loads. */
export async function bundleFunctions(foldersByEntry: Readonly<Record<string, string>>, minify = true) {
  const bundles = Object.entries(foldersByEntry).map(([entry, folder]) => bundleFunction(entry, folder, minify));
  return (await Promise.all(bundles)).flat();
}

/** Returns the source files that went into it. */
async function bundleFunction(entry: string, folder: string, minify: boolean): Promise<string[]> {
  const { files: outputs, sources } = await bundle({
    entryPoints: { index: entry },
    outdir: folder,
    minify,
    platform: 'node',
    target: 'node20.19',
    // Code that is imported on demand gets a chunk of its own, and all chunks share one copy of the AWS SDK's core.
    splitting: true,
    // The SDKs' ES builds shrink further than their CommonJS ones.
    mainFields: ['module', 'main'],
    external: NEVER_LOADED_ON_LAMBDA,
    // Only the log line of an error reads a source map, so the maps are compressed.
    sourcemap: 'external',
    sourcesContent: false,
    plugins: [builtinsOnDemand],
  });
  const files = new Map<string, string | Uint8Array>([[join(folder, 'package.json'), '{"type":"module"}\n']]);
  for (const { path, contents } of outputs) {
    if (path.endsWith('.map')) files.set(`${path}.gz`, gzipSync(contents));
    else files.set(path, contents);
  }
  await Promise.all([...files].map(([path, content]) => writeOutput(path, content)));
  // A chunk is named by its content, so an earlier build's chunks would otherwise be deployed too.
  for (const name of await readdir(folder)) {
    if (!name.endsWith('.tmp') && !files.has(join(folder, name))) await rm(join(folder, name), { force: true });
  }
  return sources;
}

/**
 * An ES import of a built-in module reads all of its exports, and so loads what Node would otherwise leave until it
 * is used: for `node:http`, 15 ms of WebSocket client. `process.getBuiltinModule` gives the same module without that.
 */
const builtinsOnDemand: Plugin = {
  name: 'builtins-on-demand',
  setup(builder) {
    builder.onResolve({ filter: /^(node:|[a-z_/]+$)/ }, ({ path, importer }) => {
      if (!isBuiltin(path)) return undefined;
      // Each importer gets its own one-line module. A shared one would become a chunk, and so one more file to read.
      const suffix = `?${relative(packagePath(), importer)}`;
      return { path: path.replace('node:', ''), namespace: 'node', suffix, sideEffects: false };
    });
    builder.onLoad({ filter: /./, namespace: 'node' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule('node:${path}');`,
    }));
  },
};
