import { exec } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test } from 'vitest';
import { newIdempotencyKey } from '../../lib/client/index.js';
import { packagePath } from '../../lib/shared/package-files.js';
import { startRunner } from '../support/runner.js';

const { devDependencies, peerDependenciesMeta } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
const scratch = mkdtempSync(join(tmpdir(), 'installed-'));
afterAll(() => rmSync(scratch, { recursive: true }));

// Without what `npm run` adds, so that nothing is found in the checkout.
const environment = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_(?!config_(registry|cache))|NODE_PATH|VITEST)/.test(name)),
  ),
  PATH: process.env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
  DYNAMODB_URL: inject('dynamoDB'),
};

async function run(cwd, command, more = {}) {
  const { stdout, stderr } = await promisify(exec)(command, { cwd, env: { ...environment, ...more } }).catch(
    (error) => {
      throw new Error(`${command} failed:\n${error.stdout}\n${error.stderr}`);
    },
  );
  return stdout + stderr;
}

async function projectWith(name, source) {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, 'package.json'), '{"type":"module","private":true}');
  expect(await run(folder, `npm install ${source}`)).not.toContain('EBADENGINE');
  return folder;
}

async function serveIn(folder) {
  const runner = await startRunner({}, ['npx', '--no', 'idempotent-payments', 'serve'], folder);
  onTestFinished(() => runner.stop());
  return runner;
}

async function expectToTakeAPayment(folder) {
  const { url } = await serveIn(folder);
  const key = newIdempotencyKey();
  const pay = async () =>
    JSON.parse(await run(folder, `npx --no idempotent-payments pay --url ${url} --key ${key} --json`));
  const first = await pay();
  expect(first).toMatchObject({ replayed: false, payment: { status: 'succeeded' } });
  expect(await pay()).toEqual({ ...first, replayed: true });
  for (const path of ['/', '/playground/page.js', '/openapi.json']) expect((await fetch(url + path)).status).toBe(200);
}

test('from a git URL, it builds itself and takes a payment', async () => {
  await expectToTakeAPayment(await projectWith('from-git', `git+${pathToFileURL(packagePath())}`));
});

describe('from npm pack', () => {
  let folder;
  beforeAll(async () => {
    await run(packagePath(), `npm pack --pack-destination ${scratch}`);
    folder = await projectWith(
      'from-pack',
      join(
        scratch,
        readdirSync(scratch).find((name) => name.endsWith('.tgz')),
      ),
    );
  });
  const install = (...names) =>
    run(folder, `npm install ${names.map((name) => `"${name}@${devDependencies[name] ?? '*'}"`).join(' ')}`);
  const compile = (files) =>
    run(folder, `npx --no -- tsc --strict --module nodenext --target es2023 --types node ${files}`);
  const installed = (...path) => join(folder, 'node_modules', ...path);

  /** Compiles the program as CommonJS and as ESM, and runs both. */
  async function expectToRun(name, compilerOptions = '') {
    for (const ending of ['cts', 'mts'])
      cpSync(packagePath(`test/package/${name}.cts`), join(folder, `${name}.${ending}`));
    await compile(`${compilerOptions} ${name}.cts ${name}.mts`);
    for (const ending of ['cjs', 'mjs']) expect(await run(folder, `node ${name}.${ending}`)).toContain('done');
  }

  test('it brings no framework, no driver, and neither CDK nor Stripe', () => {
    const optional = [...Object.keys(peerDependenciesMeta), 'stripe', 'esbuild'];
    expect(optional.filter((name) => existsSync(installed(name)))).toEqual([]);
  });

  const sourcesOfAdapter = (folders) =>
    new RegExp(`^(idempotency/(core|http|table-options|stores/(dynamodb|gather)|adapters/(${folders}))|shared)`);

  test.each([
    ['', /^(idempotency\/(?!stores\/(redis|postgres)|adapters\/(express|fastify|nestjs|hono))|shared)/, true],
    ['/express', sourcesOfAdapter('express'), false],
    ['/fastify', sourcesOfAdapter('fastify|fetch'), false],
    ['/hono', sourcesOfAdapter('hono|fetch'), false],
    ['/fetch', sourcesOfAdapter('fetch'), false],
    ['/redis', /^(idempotency\/(core|stores\/(redis|encrypted|[\w-]+\.ts))|shared)/, false],
    ['/postgres', /^(idempotency\/(core|stores\/(postgres|encrypted|[\w-]+\.ts))|shared)/, false],
    ['/client', /^(client|shared\/(currencies|key-header|timed-key))/, false],
  ])('"idempotent-payments%s" loads without them, and loads only its own code', async (path, ownSources, loadsAws) => {
    const name = `idempotent-payments${path}`;
    await run(folder, `node --input-type=module -e "import '${name}'"`);
    const script = `require('${name}'); console.log(JSON.stringify(Object.keys(require.cache)))`;
    const loaded = JSON.parse(await run(folder, `node --input-type=commonjs -e "${script}"`));
    expect(loaded.some((file) => file.includes('@aws-sdk'))).toBe(loadsAws);
    // Only the ES build has a comment that names each source file.
    const ours = loaded.filter((file) => file.includes('/idempotent-payments/dist/cjs/'));
    const code = ours.map((file) => readFileSync(file.replace('/dist/cjs/', '/dist/esm/'), 'utf8')).join('\n');
    const sources = code.match(/(?<=^\/\/ lib\/).*/gm);
    expect(sources.filter((source) => !ownSources.test(source))).toEqual([]);
  });

  test('it names the version and licence of the code that it bundles', () => {
    const notices = readFileSync(installed('idempotent-payments/dist/THIRD-PARTY-NOTICES.txt'), 'utf8');
    for (const name of ['stripe', '@aws-sdk/client-dynamodb', '@aws-sdk/client-sqs', '@middy/core', 'valibot']) {
      const { version, license } = JSON.parse(readFileSync(packagePath('node_modules', name, 'package.json'), 'utf8'));
      expect(notices).toContain(`\n${name} ${version} (${license})\n`);
    }
    expect(notices).toContain(readFileSync(packagePath('node_modules/stripe/LICENSE'), 'utf8').trim());
    expect(notices).toMatch(/Middy contributors\s+MIT License\s+Permission is hereby granted/);
    expect(notices).not.toMatch(/^(vitest|aws-cdk-lib) /m);
  });

  test('it takes a payment', () => expectToTakeAPayment(folder));

  test.each([7, 6])('it compiles and runs from ESM and CommonJS with Middy %i', async (major) => {
    await install('typescript', '@types/node');
    await run(folder, `npm install @middy/core@${major}`);
    // Middy 7's declarations import an optional package.
    await expectToRun('one-request', major === 7 ? '--skipLibCheck' : '');
  });

  test("one entry point's stores and errors work through another", () => expectToRun('across-entry-points'));

  test('the recipes compile and run', async () => {
    const recipes = installed('idempotent-payments/docs/recipes');
    cpSync(recipes, folder, { recursive: true });
    const sources = readdirSync(recipes).filter((name) => name.endsWith('.ts'));
    const drivers = readdirSync(packagePath('test/package')).filter((name) => /recipe.*\.mjs$/.test(name));
    for (const name of drivers) cpSync(packagePath('test/package', name), join(folder, name));

    const code = [...sources, ...drivers].map((name) => readFileSync(join(folder, name), 'utf8')).join('\n');
    const imported = new Set(code.match(/(?<=from ')(@[\w-]+\/)?[\w-]+(?=['/])/g));
    const packages = [...imported].flatMap((name) =>
      `@types/${name}` in devDependencies ? [name, `@types/${name}`] : [name],
    );
    // `aws-lambda` is only types, and a stack's `NodejsFunction` runs esbuild.
    await install('esbuild', ...packages.filter((name) => name !== 'aws-lambda' && !existsSync(installed(name))));
    await compile(`--skipLibCheck --experimentalDecorators --ignoreConfig ${sources.join(' ')}`);

    const { url } = await serveIn(folder);
    const tests = sources.filter((name) => name.endsWith('.test.ts')).map((name) => name.replace(/ts$/, 'js'));
    for (const file of [...tests, ...drivers]) {
      const output = await run(folder, `node --test-reporter=tap ${file}`, { PAYMENTS_URL: url });
      expect(output, file).toMatch(/# pass [1-9]\d*\n# fail 0/);
    }
  });
});
