import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { packagePath } from '../../lib/shared/package-files.js';
import { startRunner } from '../support/runner.js';
import { blocksOf } from './pages.js';

const PAGE_URL = 'http://127.0.0.1:3000';
const SEPARATOR = '--- next command ---';

/** A page's commands, each with the output that the page shows after it. */
function stepsOf(page) {
  const blocks = blocksOf(page);
  return blocks.flatMap(({ language, code }, index) => {
    const next = blocks[index + 1];
    return language === 'sh' ? [{ command: code, output: next?.language === 'text' ? next.code : undefined }] : [];
  });
}

function patternOf(output) {
  const parts = output.trim().split(/\n?…\n?/);
  return new RegExp(`^${parts.map((part) => part.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('[^]*')}$`);
}

/** Does what `npm ci && npm start` does once the packages are installed, on a free port. */
async function start({ command }) {
  expect(command).toBe('npm ci && npm start\n');
  const DATA_DIR = mkdtempSync(join(tmpdir(), 'tutorial-'));
  const runner = await startRunner({ DATA_DIR }, ['npm', 'start']);
  onTestFinished(() => runner.stop().then(() => rmSync(DATA_DIR, { recursive: true })));
  return Object.assign(runner, { environment: { DATA_DIR, PORT: new URL(runner.url).port } });
}

/** Runs the commands in one shell, as a reader would, and expects the output that the page shows. */
async function follow(steps, runner) {
  const script = steps.map(({ command }) => command.replaceAll(PAGE_URL, runner.url)).join(`echo '${SEPARATOR}'\n`);
  const { PATH, HOME } = process.env;
  const options = { cwd: packagePath(), env: { PATH, HOME, AWS_EC2_METADATA_DISABLED: 'true', ...runner.environment } };
  const { stdout } = await promisify(execFile)('bash', ['-c', `exec 2>&1\n${script}`], options);
  const outputs = stdout.replaceAll('\r', '').split(SEPARATOR);
  for (const [index, { command, output }] of steps.entries()) {
    expect(outputs[index].trim(), command).toMatch(patternOf(output));
  }
}

test('the tutorial prints what it shows', async () => {
  const [first, ...steps] = stepsOf('docs/getting-started.md');
  const runner = await start(first);
  expect(runner.output.replaceAll(runner.url, PAGE_URL)).toMatch(patternOf(first.output));
  // Only the deploy needs AWS. The suites in test/infra and test/deployed stand in for it.
  expect(steps.pop().command).toContain('npx cdk deploy');
  await follow(steps, runner);
});

test("the README's payment is made, and then replayed", async () => {
  const [first, payment] = stepsOf('README.md');
  const again = payment.command.replace(/^KEY=.*\n/, '');
  await follow(
    [
      { ...payment, output: 'HTTP/1.1 201 Created…"status":"succeeded"…' },
      { command: again, output: 'HTTP/1.1 201 Created…Idempotent-Replayed: true…' },
    ],
    await start(first),
  );
});
