/** An assistant's message: reading it from a stream, and replying to the calls that wait in it. */
import {
  type DynamicToolUIPart,
  isToolUIPart,
  parseJsonEventStream,
  readUIMessageStream,
  type ToolUIPart,
  type UIMessage,
  type UIMessageChunk,
  uiMessageChunkSchema,
} from "ai";
import type { Decision } from "./types.js";

type Call = ToolUIPart | DynamicToolUIPart;
export type Reply = Decision | { output: unknown } | { errorText: string };
/** By `toolCallId`. */
export type Replies = Record<string, Reply>;

type Reading<M> = {
  /** The message that the stream adds to. A resumed stream restates it all. */
  continued?: M;
  onMessage: (message: M) => void;
  onData: (part: UIMessageChunk, messageId: string | undefined) => void;
};

/** Ends with the stream, or with its connection. Throws if `ai` cannot read one of its parts. */
export async function readAnswer<M extends UIMessage>(
  body: ReadableStream<Uint8Array>,
  { continued, onMessage, onData }: Reading<M>,
) {
  let unreadable: Error | undefined;
  let messageId = continued?.id;
  const stream = parseJsonEventStream({ stream: body, schema: uiMessageChunkSchema }).pipeThrough(
    new TransformStream({
      transform(parsed, controller) {
        if (!parsed.success) {
          unreadable = new Error("This release of `ai` cannot read the answer. Check sdk_version.");
          throw parsed.error;
        }
        if (parsed.value.type === "start") messageId = parsed.value.messageId ?? messageId;
        if (parsed.value.type.startsWith("data-")) onData(parsed.value, messageId);
        controller.enqueue(parsed.value);
      },
    }),
  );

  // A replay comes all at once. Only its last state is shown, so the text does not shrink and grow.
  let latest: M | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;
  const show = () => {
    clearTimeout(timer);
    timer = undefined;
    if (latest) onMessage(latest);
  };
  for await (latest of readUIMessageStream<M>({ message: structuredClone(continued), stream })) {
    timer ??= setTimeout(show);
  }
  show();
  if (unreadable) throw unreadable;
}

/** The cards and browser calls of a message's last step that have no reply yet. */
export function waitingCalls(message: UIMessage | undefined): Call[] {
  const parts = message?.role === "assistant" ? message.parts : [];
  return parts
    .slice(parts.findLastIndex((part) => part.type === "step-start") + 1)
    .filter((part) => isToolUIPart(part))
    .filter(
      (call) =>
        call.state === "approval-requested" ||
        (call.state === "input-available" && !call.providerExecuted),
    );
}

export function latestCall(messages: UIMessage[], toolCallId: string) {
  for (const message of messages.toReversed()) {
    const calls = message.parts.filter((part) => isToolUIPart(part));
    const call = calls.findLast((each) => each.toolCallId === toolCallId);
    if (call) return { message, call };
  }
}

/** A card that asks again has a new id, and an earlier decision does not count for it. */
export const fits = (reply: Reply, call: Call) =>
  "id" in reply ? call.approval?.id === reply.id : call.state === "input-available";

export function withReplies<M extends UIMessage>(message: M, replies: Replies): M {
  const byId = new Map(Object.entries(replies));
  const parts = message.parts.map((part) => {
    const reply = isToolUIPart(part) && byId.get(part.toolCallId);
    if (!reply) return part;
    if ("errorText" in reply) return { ...part, state: "output-error", ...reply };
    if (!("id" in reply)) return { ...part, state: "output-available", ...reply };
    const { id, approved, reason } = reply;
    return { ...part, state: "approval-responded", approval: { id, approved, reason } };
  });
  return byId.size > 0 ? { ...message, parts } : message;
}

/** The request's `edits`. Without an entry, a card whose edit was refused asks again. */
export function editsIn(replies: Replies) {
  const decisions = Object.values(replies).filter((reply) => "id" in reply);
  const edited = decisions.filter(({ approved, edits }) => approved && edits);
  return Object.fromEntries(edited.map(({ id, edits }) => [id, edits]));
}
