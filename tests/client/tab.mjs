// One browser tab: the real AbstractChat and DefaultChatTransport, and a record of what they did.

import { setImmediate as tick } from 'node:timers/promises';
import { Connection } from './connection.mjs';

const MAX_AUTOMATIC_SENDS = 8;
const TIMEOUT_MS = 30_000;

/** Like React's binding, this shows a change to a message only when the client writes it. */
class CopyOnWriteState {
  status = 'ready';
  error = undefined;

  constructor(messages) {
    this.messages = messages;
  }

  snapshot = value => structuredClone(value);
  pushMessage = message => void (this.messages = [...this.messages, message]);
  popMessage = () => void (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index, message) =>
    void (this.messages = this.messages.toSpliced(index, 1, this.snapshot(message)));
}

/** The id of a call's part. The agent's own id has a suffix there if the chat has used it before. */
function idOnPage(parts, id) {
  const ids = parts.map(part => part.toolCallId);
  return ids.includes(id) ? id : (ids.findLast(each => each?.startsWith(`${id}__use`)) ?? id);
}

export class Tab {
  connections = [];
  toolCalls = [];
  data = [];
  refusal = null;
  looped = false;
  #interruption = null;
  #automaticSends = 0;
  #running = 0;

  constructor(sdk, fetch, { url, id, messages, headers, body, autoSend, tools, queue }) {
    const helpers = [
      sdk.lastAssistantMessageIsCompleteWithToolCalls,
      sdk.lastAssistantMessageIsCompleteWithApprovalResponses, // Since version 6.
    ];
    this.wantsToSend = () => helpers.some(helper => helper?.({ messages: this.chat.messages }));

    const tab = this;
    class Chat extends sdk.AbstractChat {
      // Nothing awaits an automatic request, so this is the only place to see one end.
      makeRequest(options) {
        return tab.#track(super.makeRequest(options));
      }
    }
    this.chat = new Chat({
      id,
      ...(queue && { experimental_queue: true }),
      state: new CopyOnWriteState(messages ?? []),
      transport: new sdk.DefaultChatTransport({
        api: url,
        headers,
        body,
        fetch: (address, init) => this.#connect(fetch, address, init),
      }),
      sendAutomaticallyWhen: () => Boolean(autoSend) && this.#maySend(),
      onData: part => void this.data.push(structuredClone(part)),
      onError: error => {
        if (!this.connections.at(-1)?.explains(error)) this.refusal ??= String(error);
      },
      onToolCall: ({ toolCall }) => {
        this.toolCalls.push(structuredClone(toolCall));
        const { toolCallId, toolName } = toolCall;
        if (Object.hasOwn(tools ?? {}, toolName)) {
          this.#track(this.answer({ callId: toolCallId, output: tools[toolName] }));
        }
      },
    });
  }

  /** Does one of the actions below, and waits until the chat is idle or held. */
  async perform(action, options) {
    this.#automaticSends = 0;
    let failure;
    this.#track(Promise.resolve(this[action](options))).catch(error => (failure = error));

    const deadline = Date.now() + TIMEOUT_MS;
    do {
      if (Date.now() > deadline) throw new Error(`${action} did not end in ${TIMEOUT_MS} ms`);
      await tick();
      if (this.#busy) await new Promise(resolve => setTimeout(resolve, 1));
    } while (this.#busy);
    if (failure) throw failure;
  }

  send({ text, files, headers, body }) {
    const message = text === undefined ? undefined : { text, files };
    return this.chat.sendMessage(message, { headers, body });
  }

  decide({ callId, approved, reason, edits }) {
    const parts = this.chat.lastMessage?.parts ?? [];
    const asksInData = id =>
      parts.some(part => part.type === 'data-approval-request' && part.data.toolCallId === id);
    const waiting = parts.filter(
      part =>
        (callId === undefined || part.toolCallId === idOnPage(parts, callId)) &&
        (part.state === 'approval-requested' ||
          (part.state === 'input-available' && asksInData(part.toolCallId))),
    );
    if (waiting.length !== 1) {
      throw new Error(`expected one approval to answer, found ${waiting.length}`);
    }
    const [part] = waiting;
    return part.state === 'approval-requested'
      ? this.chat.addToolApprovalResponse({
          id: part.approval.id,
          approved,
          reason,
          ...(edits && { options: { body: { edits: { [part.approval.id]: edits } } } }),
        })
      : this.answer({ callId: part.toolCallId, output: { approved, reason } });
  }

  answer({ callId, output = null, errorText }) {
    const parts = this.chat.lastMessage?.parts ?? [];
    const part = parts.findLast(part => part.toolCallId === idOnPage(parts, callId));
    const name = part?.toolName ?? part?.type.slice('tool-'.length);
    // While onToolCall runs, some releases have not written the part yet.
    const tool = name ?? this.toolCalls.findLast(call => call.toolCallId === callId)?.toolName;
    if (tool === undefined) throw new Error(`no call ${callId} to answer`);
    const outcome = errorText === undefined ? { output } : { state: 'output-error', errorText };
    return this.chat.addToolResult({ tool, toolCallId: part?.toolCallId ?? callId, ...outcome });
  }

  /** While a response is held: queue a message, and press its "send now". */
  async sendNow({ text }) {
    await this.chat.sendMessage({ text });
    const sent = this.chat.experimental_sendQueuedMessageNow(this.chat.experimental_queuedMessages[0].id);
    this.release();
    await sent;
  }

  regenerate({ messageId }) {
    return this.chat.regenerate({ messageId });
  }

  resume() {
    return this.chat.resumeStream();
  }

  stop() {
    const stopped = this.chat.stop();
    this.release();
    return stopped;
  }

  release() {
    for (const connection of this.connections) connection.release();
  }

  replace({ messages }) {
    this.chat.messages = messages;
  }

  interrupt(interruption) {
    this.#interruption = interruption;
  }

  close() {
    for (const connection of this.connections) connection.close();
  }

  report() {
    return {
      messages: this.chat.messages,
      status: this.chat.status,
      error: this.chat.error?.message ?? null,
      refusal: this.refusal,
      looped: this.looped,
      wants_to_send: this.wantsToSend(),
      tool_calls: this.toolCalls,
      data: this.data,
    };
  }

  get #busy() {
    return this.#running > 0 && !this.connections.some(connection => connection.held);
  }

  #track(promise) {
    this.#running++;
    return promise.finally(() => this.#running--);
  }

  #maySend() {
    if (!this.wantsToSend()) return false;
    if (++this.#automaticSends <= MAX_AUTOMATIC_SENDS) return true;
    this.looped = true;
    return false;
  }

  #connect(fetch, address, init) {
    const connection = new Connection(this.#interruption);
    this.#interruption = null;
    this.connections.push(connection);
    return connection.open(fetch, address, init);
  }
}
