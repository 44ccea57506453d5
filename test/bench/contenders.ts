import { build } from 'esbuild';
import { functionOf } from '../../lib/api/contract/definition.js';
import { functionFolder, packagePath } from '../../lib/shared/package-files.js';
import { bundleFunctions } from '../../lib/tools/build/function-bundles.js';

export const OURS = 'Ours';
export const PEER = 'Powertools as CDK bundles it';
export const TUNED_PEER = 'Powertools tuned as we are';
export const TWO_CALL_PEER = 'Tuned, and it creates, saves and confirms';

const sourceOf = (name) => packagePath(`test/bench/handlers/${name}.ts`);
// Inside the checkout, so that a bundle without the SDK finds it in node_modules, as it would in Lambda's runtime.
export const folderOf = (name) => packagePath('.scratch/bench', name);

export const deployed = (name) => ({ bundle: `${functionFolder(functionOf(name))}/index.js` });

/** A handler with our bundler settings. Those on Powertools also take our options for the AWS clients. */
export async function tuned(name, environment) {
  await bundleFunctions({ [sourceOf(name)]: folderOf(name) });
  return { bundle: `${folderOf(name)}/index.js`, environment: { IS_TUNED: 'true', ...environment } };
}

/** A handler with the options that CDK's NodejsFunction passes to esbuild when it is given none. */
export async function asCdkBundles(name) {
  const outfile = `${folderOf(`${name}-default`)}/index.cjs`;
  const options = { bundle: true, platform: 'node', target: 'node26', external: ['@aws-sdk/*'] };
  await build({ entryPoints: [sourceOf(name)], outfile, ...options });
  return { bundle: outfile };
}

/** A long-lived server: it loads its packages from node_modules, and is as large as a small container. */
export async function server(name, environment) {
  const outfile = `${folderOf(name)}/index.mjs`;
  const options = { bundle: true, platform: 'node', format: 'esm', packages: 'external' };
  await build({ entryPoints: [sourceOf(name)], outfile, ...options });
  return { bundle: outfile, environment, memoryMb: 1024 };
}

export const paymentContenders = async () => ({
  [OURS]: deployed('createPayment'),
  [PEER]: await asCdkBundles('peer-payment'),
  [TUNED_PEER]: await tuned('peer-payment'),
  [TWO_CALL_PEER]: await tuned('peer-payment', { TWO_CALLS: 'true' }),
});

export const middlewareContenders = async () => ({
  [OURS]: await tuned('our-order'),
  'Ours with `writesOnly`': await tuned('our-order', { WRITES_ONLY: 'true' }),
  'Ours as CDK bundles it': await asCdkBundles('our-order'),
  [PEER]: await asCdkBundles('peer-order'),
  [TUNED_PEER]: await tuned('peer-order'),
});
