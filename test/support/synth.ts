import { readFileSync } from 'node:fs';
import { App, Stack, Validations } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { AwsSolutionsChecks } from 'cdk-nag';
import { createStack } from '../../lib/infra/stack.js';
import { packagePath } from '../../lib/shared/package-files.js';

const { context: cdkJsonContext } = JSON.parse(readFileSync(packagePath('cdk.json'), 'utf8'));
// No test deploys, so the bundles need not be copied.
const configured = { ...cdkJsonContext, 'aws:cdk:disable-asset-staging': true, 'aws:cdk:disable-stack-trace': true };
// The CDK's own validation takes seconds to load, so only `violationsOf` runs it.
process.env.CDK_VALIDATION = 'false';

/** The app as `cdk deploy -c …` makes it. */
export function appWith(context) {
  const app = new App({ context: { ...configured, ...context } });
  return { app, stack: createStack(app) };
}

/** An empty stack in somebody else's app. */
export const ownStack = (props) => new Stack(new App({ context: configured }), 'Own', props);

export const templateOf = (stack) => Template.fromStack(stack).toJSON();

export const templateWith = (context) => templateOf(appWith(context).stack);

/** What cdk-nag and the CDK's own template validation report. An error also throws. */
export function violationsOf(stack) {
  const app = stack.node.root;
  Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
  process.env.CDK_VALIDATION = 'true';
  try {
    const report = JSON.parse(readFileSync(`${app.synth().directory}/validation-report.json`, 'utf8'));
    return report.pluginReports.flatMap(({ violations }) => violations);
  } finally {
    process.env.CDK_VALIDATION = 'false';
  }
}
