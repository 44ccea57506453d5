import { readdirSync, readFileSync } from 'node:fs';
import { packagePath } from '../../lib/shared/package-files.js';

const markdownIn = (folder, recursive) =>
  readdirSync(packagePath(folder), { recursive })
    .filter((name) => name.endsWith('.md'))
    .map((name) => (folder ? `${folder}/${name}` : name));

export const PAGES = [...markdownIn('', false), ...markdownIn('docs', true)];

export const textOf = (path) => readFileSync(packagePath(path), 'utf8');

const BLOCK = /^( *)```(\w*)\n([\s\S]*?)^\1```$/gm;

/** A page's fenced blocks, each with the line on which its code starts. */
export function blocksOf(page) {
  const text = textOf(page);
  return [...text.matchAll(BLOCK)].map(({ 2: language, 3: code, index }) => ({
    page,
    language,
    code,
    line: text.slice(0, index).split('\n').length + 1,
  }));
}

export const proseOf = (page) => textOf(page).replace(BLOCK, '');
