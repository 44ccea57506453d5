import { parseJson } from '../../../shared/json.js';
import type { Envelope } from './message-sources.js';

/** What records of format 1 took for a message's content. Part of that format. */
export function format1PayloadOf(input: unknown): unknown {
  const envelope = (input ?? {}) as Envelope;
  if (envelope['detail-type'] !== undefined) return envelope.detail;
  const notification = envelope.Sns ?? envelope;
  const text = envelope.eventSource === 'aws:sqs' ? envelope.body : notification.TopicArn && notification.Message;
  if (typeof text !== 'string') return input;
  try {
    // A queue's message may itself be an SNS notification or an EventBridge event.
    return format1PayloadOf(parseJson(text));
  } catch {
    return text;
  }
}
