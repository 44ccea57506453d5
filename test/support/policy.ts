import { functionOf } from '../../lib/api/contract/definition.js';

export const resourcesOf = (template, type) =>
  Object.entries(template.Resources).filter(([, { Type }]) => Type === type);

export const propertiesOf = (template, type) => resourcesOf(template, type).map(([, { Properties }]) => Properties);

const TABLE_VARIABLES = {
  keys: 'IDEMPOTENCY_TABLE_NAME',
  payments: 'PAYMENTS_TABLE_NAME',
  sandbox: 'SANDBOX_TABLE_NAME',
};

export const functionIn = (template, name) =>
  resourcesOf(template, 'AWS::Lambda::Function').find(([, { Properties }]) => Properties.Description === name)[1]
    .Properties;

/** The logical id of the table that plays this part. */
export const tableIdIn = (template, table) =>
  functionIn(template, 'createPayment').Environment.Variables[TABLE_VARIABLES[table]]?.Ref;

export function statementsOf(template, functionName) {
  const [roleId] = functionIn(template, functionName).Role['Fn::GetAtt'];
  return resourcesOf(template, 'AWS::IAM::Policy')
    .filter(([, { Properties }]) => Properties.Roles.some(({ Ref }) => Ref === roleId))
    .flatMap(([, { Properties }]) => Properties.PolicyDocument.Statement);
}

/** The recorded DynamoDB calls that the calling function's synthesized policy would not allow. */
export function deniedCalls(template, calls) {
  const needs = calls.flatMap(({ operation, headers, body }) => {
    // Only a test runs several requests in one instance. On AWS a batch that is refused is sent as single puts.
    if (operation === 'BatchExecuteStatement') return [];
    const input = JSON.parse(body);
    input.TableName ??= Object.keys(input.RequestItems ?? {})[0];
    // IAM judges each action of a transaction by itself.
    const actions = input.TransactItems?.flatMap(Object.entries).map(([kind, action]) => [`${kind}Item`, action]) ?? [
      [operation, input],
    ];
    return headers['x-function']
      ? actions.map(([action, { TableName, IndexName }]) =>
          [headers['x-function'], action, TableName, IndexName ?? ''].join(' '),
        )
      : [];
  });
  return [...new Set(needs)].filter((need) => {
    const [functionName, action, tableName, index] = need.split(' ');
    const tableArn = { 'Fn::GetAtt': [tableIdIn(template, tableName.replace('idempotent-payments-', '')), 'Arn'] };
    const arn = JSON.stringify(index ? { 'Fn::Join': ['', [tableArn, `/index/${index}`]] } : tableArn);
    return !statementsOf(template, functionOf(functionName)).some(
      ({ Effect, Action, Resource }) =>
        Effect === 'Allow' &&
        [Action].flat().includes(`dynamodb:${action}`) &&
        [Resource].flat().some((allowed) => JSON.stringify(allowed) === arn),
    );
  });
}
