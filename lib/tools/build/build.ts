import { readdirSync } from 'node:fs';
import { openApiDocument } from '../../api/contract/openapi.js';
import { functionFolder, packagePath } from '../../shared/package-files.js';
import { bundleFunctions } from './function-bundles.js';
import { thirdPartyNotices } from './notices.js';
import { writeOutput } from './output.js';
import { bundlePackage } from './package-bundles.js';

export function buildFunctions(): Promise<string[]> {
  const names = readdirSync(packagePath('functions')).flatMap((file) => /^(\w+)\.ts$/.exec(file)?.[1] ?? []);
  const folders = names.map((name) => [packagePath('functions', `${name}.ts`), functionFolder(name)]);
  return bundleFunctions(Object.fromEntries(folders));
}

/** Everything in `dist` but the type declarations. */
export async function buildAll(): Promise<void> {
  const sources = await Promise.all([buildFunctions(), bundlePackage()]);
  await writeOutput(packagePath('dist/THIRD-PARTY-NOTICES.txt'), await thirdPartyNotices(sources.flat()));
  await writeOutput(packagePath('dist/openapi.json'), `${JSON.stringify(openApiDocument(), undefined, 2)}\n`);
}
