import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { build } from 'esbuild';
import { packagePath } from '../../lib/shared/package-files.js';

/** The released commits, by the format that they store. */
export const RELEASES = { 1: '30d1405', 2: '7cabe55' };

// It is inside the repository, so that a release's imports find `node_modules`.
const CACHE = packagePath('.scratch/releases');

/** A folder with a commit's files, less its tests. */
export function releaseFolder(commit) {
  const folder = join(CACHE, commit);
  if (existsSync(folder)) return folder;
  const archive = execFileSync('git', ['archive', commit, ':!test', ':!*.json', ':!*.test.ts'], {
    cwd: packagePath(),
    maxBuffer: 2 ** 26,
  });
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${folder}-`);
  execFileSync('tar', ['-x', '-C', draft], { input: archive });
  try {
    renameSync(draft, folder);
  } catch (error) {
    // Another test file was quicker.
    if (!existsSync(folder)) throw error;
    rmSync(draft, { recursive: true });
  }
  return folder;
}

/** The path of one ES module with all that these files of a commit export. A child process can import it. */
export async function bundleRelease(commit, ...paths) {
  const folder = releaseFolder(commit);
  const bundle = join(folder, `${createHash('sha256').update(paths.join()).digest('hex').slice(0, 16)}.mjs`);
  if (existsSync(bundle)) return bundle;
  const draft = `${bundle}.${crypto.randomUUID()}`;
  await build({
    stdin: { contents: paths.map((path) => `export * from './${path}';`).join('\n'), resolveDir: folder },
    absWorkingDir: folder,
    // The recipes import the package by its name.
    alias: { 'idempotent-payments/client': './lib/client/index.ts' },
    tsconfigRaw: {},
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    outfile: draft,
  });
  renameSync(draft, bundle);
  return bundle;
}

/** A released commit's real code, such as `await importRelease('7cabe55', 'lib/idempotency/index.ts')`. */
export const importRelease = async (commit, ...paths) =>
  import(pathToFileURL(await bundleRelease(commit, ...paths)).href);
