import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { packagePath } from '../../lib/shared/package-files.js';
import { writeOutput } from '../../lib/tools/build/output.js';
import { emitTypes } from '../../lib/tools/build/package-bundles.js';
import { blocksOf, PAGES, textOf } from './pages.js';

// Inside the checkout, so that a snippet imports this package by its name, as it would once installed.
const FOLDER = packagePath('.scratch/snippets');

const TSCONFIG = {
  compilerOptions: {
    strict: true,
    noEmit: true,
    target: 'es2023',
    module: 'nodenext',
    moduleDetection: 'force',
    types: ['node'],
    skipLibCheck: true,
    experimentalDecorators: true,
    // A snippet's relative imports start from its page.
    rootDirs: ['.', packagePath()],
  },
  include: ['.', packagePath('docs/recipes')],
};

const snippets = PAGES.flatMap(blocksOf).filter(({ language }) => /^(ts|tsx|typescript|js)$/.test(language));
const recipeOf = ({ code }) => /^\s*\/\/ (docs\/recipes\/\S+)\n/.exec(code)?.[1];

test('every snippet and recipe compiles against the declarations that the package ships', async () => {
  await Promise.all([rm(FOLDER, { recursive: true, force: true }), emitTypes()]);
  await writeOutput(`${FOLDER}/tsconfig.json`, JSON.stringify(TSCONFIG));
  const whole = snippets.filter((snippet) => !recipeOf(snippet));
  expect(whole.length).toBeGreaterThan(10);
  // The blank lines give each error the line that it has on its page.
  for (const { page, line, code } of whole)
    await writeOutput(`${FOLDER}/${page}-${line}.ts`, '\n'.repeat(line - 1) + code);

  const tsc = [packagePath('node_modules/typescript/bin/tsc'), '--project', FOLDER];
  const { stdout, code = 0 } = await promisify(execFile)(process.execPath, tsc).catch((error) => error);
  expect({ stdout, code }).toEqual({ stdout: '', code: 0 });
});

test('a snippet that names a recipe is an excerpt of it', () => {
  const withoutIndents = (code) => code.trim().replace(/^ +/gm, '');
  const isExcerpt = (snippet) =>
    withoutIndents(textOf(recipeOf(snippet))).includes(withoutIndents(snippet.code.replace(/^.*\n/, '')));
  const stale = snippets.filter((snippet) => recipeOf(snippet) && !isExcerpt(snippet));
  expect(stale.map(({ page, line }) => `${page}:${line}`)).toEqual([]);
});
