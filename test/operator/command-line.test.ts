import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { packagePath } from '../../lib/shared/package-files.js';
import { cli } from '../caller/run-cli.js';

test('the command line starts without any SDK, and no part of it needs a development dependency', async () => {
  const options = {
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    write: false,
    ignoreAnnotations: true,
  };
  const { metafile } = await build({
    ...options,
    entryPoints: ['dist/cli.js'],
    absWorkingDir: packagePath(),
    metafile: true,
  });
  const packagesOf = (imports) =>
    imports
      .filter(({ external, path }) => external && !isBuiltin(path))
      .map(({ path }) => /^(@[^/]+\/)?[^/]+/.exec(path)[0]);
  const { dependencies } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  const needed = packagesOf(Object.values(metafile.inputs).flatMap(({ imports }) => imports));
  expect(Object.keys(dependencies)).toEqual(expect.arrayContaining(needed));

  const atStart = new Set(['dist/cli.js']);
  for (const file of atStart) {
    for (const { kind, path } of metafile.inputs[file]?.imports ?? [])
      if (kind === 'import-statement') atStart.add(path);
  }
  const code = [...atStart].map((file) => (metafile.inputs[file] ? readFileSync(packagePath(file), 'utf8') : file));
  expect(code.join('\n')).not.toMatch(/@aws-sdk\/(client|lib)-|node_modules\/(stripe|csv-stringify)\//);
});

test.each([
  [['pay', '--amount', '5', '--amount=500'], '--amount was given twice'],
  [['export', 'orders'], 'movements, payments, refunds'],
  [['export', 'payments', '--from', ''], 'must not be empty'],
  [['export', 'payments', '--stack', 'a', '--token', 'b'], "cannot be used with option '--stack"],
  [['export', 'payments', '--output', '.'], 'is a folder'],
  [['export', 'payments', '--output', 'absent/x.csv'], 'the folder absent does not exist'],
  [['export', 'payments', '--output', 'x.XLSX'], 'Use .csv'],
  [['verify', '--to', '2027-01'], '--from is required'],
  [['verify', '--from', '2027-02', '--to', '2027-01'], '--from: is after --to'],
  [['ops'], 'Usage: idempotent-payments ops'],
  [['ops', 'logs', 'Slow'], 'The metrics are KeyedRequests'],
])('%j is bad usage: %s', async (parameters, message) => {
  expect(await cli(parameters)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});
