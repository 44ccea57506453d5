import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../lib/shared/package-files.js';
import { PAGES, proseOf, textOf } from './pages.js';

/** As GitHub names them. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\d _-]/gu, '')
      .replaceAll(' ', '-'),
  );

function leadsSomewhere(target) {
  const [path, anchor] = target.split('#');
  return existsSync(packagePath(path)) && (!anchor || anchorsOf(path).includes(anchor));
}

const targetsOf = (page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) =>
    link.startsWith('#') ? page + link : join(dirname(page), link),
  );

test.each(PAGES)('every link in %s leads to a file and a heading', (page) => {
  expect(targetsOf(page).filter((target) => !leadsSomewhere(target))).toEqual([]);
});

test('every page and recipe can be reached from another page', () => {
  const linked = PAGES.flatMap((page) => targetsOf(page).filter((target) => !target.startsWith(page)));
  const recipes = readdirSync(packagePath('docs/recipes')).map((name) => `docs/recipes/${name}`);
  const files = [...PAGES, ...recipes].filter((file) => !/^README\.md$|\.test\.ts$|tsconfig\.json$/.test(file));
  expect(files.filter((file) => !linked.some((target) => target.startsWith(file)))).toEqual([]);
});

test('every page that the source names exists', () => {
  const sources = ['lib', 'docs/recipes'].flatMap((folder) =>
    readdirSync(packagePath(folder), { recursive: true })
      .filter((name) => /\.(ts|html)$/.test(name))
      .map((name) => textOf(`${folder}/${name}`)),
  );
  const targets = sources.flatMap((source) => source.match(/docs\/[\w/-]+\.md(#[\w-]+)?/g) ?? []);
  expect(targets).not.toEqual([]);
  expect(targets.filter((target) => !leadsSomewhere(target))).toEqual([]);
});
