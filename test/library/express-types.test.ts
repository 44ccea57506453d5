import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';

test("a wrapped handler's operation and route parameters are typed", () => {
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target es2024 --types node';
  const file = 'test/library/fixtures/express-types.ts';
  const { status, stdout } = spawnSync('npx', ['--no', '--', 'tsc', ...flags.split(' '), file], { encoding: 'utf8' });
  expect([stdout, status]).toEqual(['', 0]);
});
