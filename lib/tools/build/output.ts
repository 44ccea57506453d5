import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { type BuildOptions, build } from 'esbuild';
import { packagePath } from '../../shared/package-files.js';

/** Bundles as ES modules, in memory. It leaves out the chunks that only removed code imported. */
export async function bundle(options: BuildOptions & { entryPoints: Record<string, string> }) {
  const common = { absWorkingDir: packagePath(), bundle: true, format: 'esm', metafile: true, write: false } as const;
  const { outputFiles, metafile } = await build({ ...options, ...common });
  const outputs = new Map(Object.entries(metafile.outputs).map(([path, output]) => [packagePath(path), output]));
  const entries = Object.keys(options.entryPoints).map((name) => join(options.outdir ?? '', name));
  const used = new Set([...outputs.keys()].filter((path) => entries.includes(path.replace(/\.\w+$/, ''))));
  for (const path of used) {
    for (const imported of outputs.get(path)?.imports ?? []) used.add(packagePath(imported.path));
  }
  const files = outputFiles.filter(({ path }) => used.has(path.replace(/\.map$/, '')));
  const inputs = files.flatMap(({ path }) => Object.entries(outputs.get(path)?.inputs ?? {}));
  return { files, sources: inputs.filter(([, { bytesInOutput }]) => bytesInOutput > 0).map(([path]) => path) };
}

/** Replaces a file in one step, and only if it differs: another runner may be loading it at this moment. */
export async function writeOutput(path: string, content: string | Uint8Array): Promise<void> {
  const bytes = Buffer.from(content);
  if ((await readFile(path).catch(() => undefined))?.equals(bytes)) return;
  await mkdir(dirname(path), { recursive: true });
  const draft = `${path}.${process.pid}.tmp`;
  await writeFile(draft, bytes, { mode: bytes.toString('utf8', 0, 2) === '#!' ? 0o755 : 0o644 });
  await rename(draft, path);
}
