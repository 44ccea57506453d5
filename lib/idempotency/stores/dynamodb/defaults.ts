import type { Context } from 'aws-lambda';
import type { Write as DynamoDBWrite } from '../../../shared/database.js';
import type { Operation as AnyOperation } from '../../core/operation.js';
import type { ProtocolOptions as AnyProtocolOptions } from '../../core/protocol.js';
import type { TableOptions } from '../../table-options.js';

// The core's types as users see them: on DynamoDB and Lambda, unless they say otherwise.
export type Operation<Result = unknown, Write = DynamoDBWrite> = AnyOperation<Result, Write>;
export type ProtocolOptions<Write = DynamoDBWrite> = AnyProtocolOptions<Write, Context> & TableOptions;
