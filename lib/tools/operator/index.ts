// What the command line uses. It brings several AWS clients, so load it only for a command that needs it.

export { cancel, decide } from './decide.js';
export { openDeployment, stackOf, type Target } from './deployment.js';
export { type LogSearch, searchLogs } from './logs.js';
export { movementRows } from './movements.js';
export { findOperation, operationView, unresolvedOperations, viewOf } from './operations.js';
export { Outbox } from './outbox.js';
export { recordsIn } from './records.js';
export { republish } from './republish.js';
export { checkDeployment } from './status.js';
export { type Difference, type VerifyOptions, verify } from './verify.js';
