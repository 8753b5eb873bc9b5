/**
 * `useChat` for a `ChatApp` with a history: load, resume, reconnect and Stop.
 *
 * The server's copy is the chat. However a request ends, this loads that copy and follows the
 * answer that is running, if there is one. So the page never has to guess what happened.
 */
import { Chat, useChat } from "@ai-sdk/react";
import {
  type ChatOnDataCallback,
  DefaultChatTransport,
  generateId,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  type UIMessage,
} from "ai";
import { useEffect, useMemo, useRef, useSyncExternalStore } from "react";

export type Decision = { id: string; approved: boolean; reason?: string; edits?: object };
export type Problem = { text: string; retry?: () => void };

type Options<M extends UIMessage> = { id: string; api?: string; onData?: ChatOnDataCallback<M> };
type Saved<M> = { messages: M[]; running: boolean };
type State<M> = {
  /** Sending, answering and retrying do nothing unless it is `idle`. */
  phase: "loading" | "answering" | "idle";
  /** Why the server's copy cannot be had. If that may pass, the hook keeps trying. */
  outage?: Problem;
  /** Why the last request changed nothing. A turn that failed says so in its own message. */
  refusal?: Problem;
  /** Why the answer still runs after a Stop. */
  failedStop?: Problem;
  /** A question that is not in the server's copy. */
  unsent?: M;
};

export function useAgentChat<M extends UIMessage>({ id, api = "/api/chat", onData }: Options<M>) {
  const latestOnData = useRef(onData);
  useEffect(() => void (latestOnData.current = onData));
  const session = useMemo(
    () => new ChatSession<M>(id, api, (part) => latestOnData.current?.(part)),
    [id, api],
  );
  useEffect(() => session.open(), [session]);
  const { messages } = useChat({ chat: session.chat });
  const state = useSyncExternalStore(session.subscribe, session.getState, session.getState);
  const { send, decide, answer, retry, stop } = session;
  return { ...state, messages, send, decide, answer, retry, stop };
}

export class HttpError extends Error {
  status: number;
  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }
}

/** Every request goes through here, so this is the place for your own headers. */
export const request: typeof fetch = async (url, init) => {
  const response = await fetch(url, init).catch((error) => {
    throw init?.signal?.aborted ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  // `ChatApp` refuses with a line of text. A proxy may send a whole page.
  const isLine = response.headers.get("content-type")?.startsWith("text/plain");
  const line = isLine ? await response.text() : "";
  throw new HttpError(line || `The server answered ${response.status}.`, response.status);
};

const statusOf = (error: unknown) => (error instanceof HttpError ? error.status : 0);
const isRefusal = (error: unknown) => statusOf(error) >= 400 && statusOf(error) < 500;
const mayPass = (error: unknown) => !isRefusal(error) || [408, 409, 429].includes(statusOf(error));

/** One chat's requests and state, apart from React. */
class ChatSession<M extends UIMessage> {
  readonly chat: Chat<M>;
  private url: string;
  private state: State<M> = { phase: "loading" };
  private listeners = new Set<() => void>();
  private lifetime = new AbortController();
  private saved: Saved<M> = { messages: [], running: false };
  private edits: Record<string, object> = {};
  private posting?: M;
  private attempts = 0;
  private wake = () => {};

  constructor(id: string, api: string, onData: ChatOnDataCallback<M>) {
    this.url = `${api}/${encodeURIComponent(id)}`;
    const transport = new DefaultChatTransport<M>({
      api,
      fetch: request,
      prepareSendMessagesRequest: ({ messages, body }) => ({
        body: { ...body, id, message: messages.at(-1) },
      }),
    });
    const onFinish = ({ isError }: { isError: boolean }) => void (isError || (this.attempts = 0));
    this.chat = new Chat<M>({ id, transport, onData, onFinish });
  }

  getState = () => this.state;

  subscribe = (listener: () => void) => {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  };

  open() {
    const lifetime = (this.lifetime = new AbortController());
    addEventListener("online", () => this.wake(), { signal: lifetime.signal });
    void this.follow(lifetime.signal);
    return () => {
      lifetime.abort();
      void this.chat.stop(); // This only hangs up. The answer goes on.
    };
  }

  send = (text: string) =>
    this.post({ id: generateId(), role: "user", parts: [{ type: "text", text }] } as M);

  /** Answers a card. The answers go out together, once nothing else waits. */
  decide = async ({ edits, ...decision }: Decision) => {
    if (this.state.phase !== "idle") return;
    if (edits) this.edits[decision.id] = edits;
    await this.chat.addToolApprovalResponse(decision);
    await this.postIfAnswered();
  };

  /** Gives the output of a call that waits for the page, such as a question. */
  answer = async (tool: string, toolCallId: string, output: unknown) => {
    if (this.state.phase !== "idle") return;
    await this.chat.addToolOutput({ tool, toolCallId, output } as never);
    await this.postIfAnswered();
  };

  /** Continues a failed answer. `regenerate` would drop it, and the record of its calls. */
  retry = () => this.post(this.chat.lastMessage!);

  /** With the message's id, it holds even if it overtakes its send, and spares a later turn. */
  stop = async () => {
    const messageId = (this.posting ?? this.chat.lastMessage)?.id;
    const headers = { "content-type": "application/json" };
    const init = { method: "POST", headers, body: JSON.stringify({ messageId }) };
    await request(`${this.url}/stop`, init).catch((error: Error) =>
      this.update({ failedStop: { text: `The answer was not stopped. ${error.message}` } }),
    );
  };

  private async postIfAnswered() {
    const isAnswered =
      lastAssistantMessageIsCompleteWithApprovalResponses(this.chat) ||
      lastAssistantMessageIsCompleteWithToolCalls(this.chat);
    if (isAnswered) await this.post(this.chat.lastMessage!);
  }

  private async post(message: M) {
    if (this.state.phase !== "idle") return;
    const { signal } = this.lifetime;
    const isQuestion = message.role === "user";
    const before = JSON.stringify(this.saved.messages.at(-1));
    const unsent = isQuestion ? message : undefined;
    this.update({ phase: "answering", refusal: undefined, unsent });
    this.posting = message;
    let error: Error | undefined;
    try {
      // Another tab may have added turns, or answered a card that this question passes over.
      if (isQuestion) await this.load(signal);
      const body = isQuestion ? {} : { edits: this.edits };
      this.chat.messages = this.chat.messages.filter(({ id }) => id !== message.id);
      this.update({ unsent: undefined });
      await this.chat.sendMessage(message, { body });
      error = this.chat.error;
    } catch (thrown) {
      error = thrown as Error;
    }
    this.edits = {};
    this.posting = undefined;

    // A request whose reply was lost may still have arrived. Only the server's copy can tell.
    const review = ({ messages, running }: Saved<M>) => {
      const hasArrived = isQuestion
        ? messages.some(({ id }) => id === message.id)
        : !isRefusal(error) && (running || JSON.stringify(messages.at(-1)) !== before);
      if (!error || hasArrived) return this.update({ unsent: undefined });
      const retry = isQuestion && mayPass(error) ? () => this.post(message) : undefined;
      const text = `Your ${isQuestion ? "message" : "answer"} was not taken. ${error.message}`;
      this.update({ refusal: { text, retry }, unsent });
    };
    await this.follow(signal, review);
  }

  /** Loads and resumes, again and again, until the server says that nothing runs. */
  private async follow(signal: AbortSignal, onFirstLoad?: (saved: Saved<M>) => void) {
    for (this.attempts = 0; !signal.aborted; await this.backOff()) {
      try {
        const saved = await this.load(signal);
        onFirstLoad?.(saved);
        onFirstLoad = undefined;
        this.update({ phase: saved.running ? "answering" : "idle", outage: undefined });
        if (!saved.running) return this.update({ failedStop: undefined });
        await this.chat.resumeStream();
        if (this.chat.error instanceof HttpError) throw this.chat.error;
      } catch (error) {
        if (signal.aborted) return;
        const retry = mayPass(error) ? () => this.wake() : undefined;
        this.update({ outage: { text: (error as Error).message, retry } });
        if (!retry) return this.update({ phase: "idle" });
      }
    }
  }

  /** While an answer runs, the server leaves it out, because a resume replays it whole. */
  private async load(signal: AbortSignal) {
    try {
      this.saved = await (await request(this.url, { signal })).json();
    } catch (error) {
      if (statusOf(error) !== 404) throw error;
      if (this.saved.messages.length > 0) throw new HttpError("This chat has been deleted.", 404);
    }
    this.chat.messages = this.saved.messages;
    return this.saved;
  }

  private backOff() {
    return new Promise<void>((resolve) => {
      this.wake = resolve;
      setTimeout(resolve, Math.min(50 * 2 ** this.attempts++, 3000));
    });
  }

  private update(change: Partial<State<M>>) {
    this.state = { ...this.state, ...change };
    this.listeners.forEach((listener) => listener());
  }
}
