import { spawnSync } from 'node:child_process';
import { build } from 'esbuild';
import fastify from 'fastify';
import { expect, test } from 'vitest';
import { idempotency as forExpress } from '../../lib/idempotency/adapters/express/index.js';
import { idempotency as forFastify } from '../../lib/idempotency/adapters/fastify/index.js';
import { withIdempotency } from '../../lib/idempotency/adapters/fetch/index.js';
import { idempotency as forHono } from '../../lib/idempotency/adapters/hono/index.js';
import { IdempotencyModule } from '../../lib/idempotency/adapters/nestjs/index.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { nestListener } from '../support/nest-app.js';

test.each([
  ['Express', forExpress],
  ['Hono', forHono],
  ['fetch', (options) => withIdempotency(() => {}, options)],
  ['Fastify', (options) => fastify().register(forFastify, options)],
  ['NestJS', (options) => nestListener('Express', { imports: [IdempotencyModule.forRoot(options)] })],
])('%s needs a tenant and a name at start-up', async (_name, create) => {
  await expect(async () => create({ tenant: 'global' })).rejects.toThrow('option "name" is required');
  for (const options of [undefined, {}])
    await expect(async () => create(options)).rejects.toThrow('option "tenant" is required');
});

test.each(['express', 'hono', 'fetch', 'fastify'])(
  'the %s adapter imports no framework and no AWS SDK until it needs one',
  async (name) => {
    const { metafile } = await build({
      entryPoints: [packagePath(`lib/idempotency/adapters/${name}/index.ts`)],
      external: ['*/dynamodb-store.js'],
      packages: 'external',
      platform: 'node',
      format: 'esm',
      bundle: true,
      metafile: true,
      write: false,
    });
    const eager = Object.values(metafile.outputs)[0].imports.filter(
      ({ kind, path }) => kind !== 'dynamic-import' && !path.startsWith('node:'),
    );
    expect(eager.map(({ path }) => path)).toEqual(['lossless-json']);
  },
);

test('each adapter gives `transaction` the client of its store', () => {
  const options = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target es2024 --types node';
  const tsc = [packagePath('node_modules/typescript/bin/tsc'), ...options.split(' ')];
  const { status, stdout } = spawnSync(process.execPath, [
    ...tsc,
    packagePath('test/library/fixtures/framework-types.ts'),
  ]);
  expect([status, String(stdout)]).toEqual([0, '']);
});
