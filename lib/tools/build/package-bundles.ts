import { execFile } from 'node:child_process';
import { cp, readFile } from 'node:fs/promises';
import { basename, relative } from 'node:path';
import { promisify } from 'node:util';
import { type BuildOptions, type OutputFile, transform } from 'esbuild';
import { packagePath } from '../../shared/package-files.js';
import { bundle, writeOutput } from './output.js';

interface Manifest {
  readonly exports: Record<string, string | { readonly import: { readonly types: string; readonly default: string } }>;
  readonly dependencies: Record<string, string>;
  readonly peerDependencies: Record<string, string>;
}

const PROGRAMS = {
  cli: 'bin/cli.ts',
  'local/invocation-worker': 'lib/tools/local/invocation-worker.ts',
  'local/supervisor': 'lib/testing/dynamodb-local/supervisor.ts',
};

// For the bundled packages that have only a CommonJS build.
const REQUIRE = { js: "const require = process.getBuiltinModule('module').createRequire(import.meta.url);" };

const PLAYGROUND = {
  index: 'lib/tools/playground/index.html',
  page: 'lib/tools/playground/page.ts',
  style: 'lib/tools/playground/style.css',
};

/** The importable entry points as ESM and CommonJS, the command line, the programs that it starts, and the playground. */
export async function bundlePackage(): Promise<string[]> {
  const manifest: Manifest = JSON.parse(await readFile(packagePath('package.json'), 'utf8'));
  const forNode: BuildOptions = {
    platform: 'node',
    target: 'node20.19',
    external: Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }),
    // The AWS SDK's CommonJS builds call `require`, which an ES module does not have.
    mainFields: ['module', 'main'],
    // Entry points share their common code, so that an error class or a store is the same object through each of them.
    splitting: true,
  };
  const into = (folder: string, chunks: string) => ({
    outdir: packagePath(folder),
    chunkNames: `${chunks}/[name]-[hash]`,
  });
  const bundles = await Promise.all([
    bundle({ ...forNode, entryPoints: entryPointsOf(manifest), ...into('dist/esm', 'chunks') }),
    bundle({ ...forNode, entryPoints: PROGRAMS, minifyWhitespace: true, banner: REQUIRE, ...into('dist', 'cli') }),
    bundle({
      entryPoints: PLAYGROUND,
      target: 'es2022',
      loader: { '.html': 'copy' },
      outdir: packagePath('dist/playground'),
    }),
  ]);
  await Promise.all([
    ...bundles.flatMap(({ files }) => files).map(({ path, text }) => writeOutput(path, text)),
    ...bundles[0].files.map(emitAsCommonJs),
    writeOutput(packagePath('dist/cjs/package.json'), '{"type":"commonjs"}\n'),
  ]);
  return bundles.flatMap(({ sources }) => sources);
}

/** Each export names its declarations, and they have the same path under `dist/esm/types` as the source under `lib`. */
function entryPointsOf({ exports }: Manifest): Record<string, string> {
  const modules = Object.values(exports).flatMap((target) => (typeof target === 'string' ? [] : [target.import]));
  const sourceOf = (types: string) => `lib/${relative('dist/esm/types', types).replace(/\.d\.ts$/, '.ts')}`;
  return Object.fromEntries(modules.map((module) => [basename(module.default, '.js'), sourceOf(module.types)]));
}

// esbuild splits only ESM, so the CommonJS files are converted one by one.
async function emitAsCommonJs({ path, text }: OutputFile): Promise<void> {
  const moduleUrl = "const moduleUrl = require('node:url').pathToFileURL(__filename).href;";
  const { code } = await transform(text, {
    format: 'cjs',
    platform: 'node',
    supported: { 'dynamic-import': false },
    define: { 'import.meta.url': 'moduleUrl' },
    banner: `'use strict';${text.includes('import.meta.url') ? moduleUrl : ''}`,
  });
  await writeOutput(packagePath('dist/cjs', relative(packagePath('dist/esm'), path)), code);
}

/** One set of declarations, copied so that TypeScript reads it once as ESM and once as CommonJS. */
export async function emitTypes(): Promise<void> {
  const folder = packagePath('dist/esm/types');
  const tsc = packagePath('node_modules/typescript/bin/tsc');
  await promisify(execFile)(process.execPath, [tsc, '--project', packagePath('tsconfig.types.json')]);
  await cp(folder, packagePath('dist/cjs/types'), { recursive: true });
}
