/** What a person does in a chat, and what the page shows of it. */
import { generateId, type UIMessage } from "ai";
import {
  editsIn,
  fits,
  latestCall,
  type Replies,
  type Reply,
  waitingCalls,
  withReplies,
} from "./answer.js";
import { Connection, NEW_CHAT, type Saved } from "./connection.js";
import { defused, storedPath, toPart } from "./files.js";
import { Observable } from "./observable.js";
import { deferred, isRefusal, mayPass, resolve, Server, statusOf, textOf } from "./server.js";
import { filtered, isSame, Typed, type Unsent } from "./typed.js";
import type {
  AgentMessage,
  ChatOptions,
  ChatState,
  Decision,
  Draft,
  Problem,
  Question,
} from "./types.js";

const NEXT_QUESTION = "message";

/** One request that changes the chat. */
type Change<M> = {
  /** How a refusal of it begins. */
  failure: string;
  request: (signal: AbortSignal) => Promise<Response>;
  retry: () => void;
  /** The chat as it is shown meanwhile. */
  messages: M[];
  phase?: "loading";
  question?: M;
  continued?: M;
};
type Failed<M> = { change: Change<M>; error: unknown; before: Saved<M> };

/**
 * One chat of a `ChatApp` with a history. Nothing happens until `open`.
 *
 * A request that fails is told in the state's `problems`, and not thrown.
 */
export class ChatSession<M extends UIMessage = AgentMessage> extends Observable<ChatState<M>> {
  private readonly server: Server;
  private readonly url: string;
  private readonly connection: Connection<M>;
  private readonly typed: Typed<M>;
  private readonly firstLoad = deferred<void>();
  /** The ids of questions that are kept, but not known to be refused. */
  private readonly onTheirWay = new Set<string>();
  private saved: Saved<M> = NEW_CHAT;
  private sending?: Change<M>;
  /** A request whose reply was lost may still have arrived. Only the server's copy can tell. */
  private failed?: Failed<M>;

  constructor(private readonly options: ChatOptions<M>) {
    const { title, messages, details } = NEW_CHAT;
    const typed = { unsent: [], unsentEdits: [], held: [], drafts: {} };
    super({ phase: "loading", title, messages, details, ...typed, problems: [] });
    if (typeof options.id !== "string" || /^\.{0,2}$/.test(options.id)) {
      throw new TypeError("id must be a string that can be part of a URL's path.");
    }
    this.server = new Server(options);
    this.url = this.server.urlOf(options.id);
    this.typed = new Typed(this.url, options.storage);
    this.connection = new Connection<M>(this.server, this.url, {
      onLoad: (saved) => this.onLoad(saved),
      onOutage: (error) => this.onOutage(error),
      onAnswer: (answer) => {
        const { messages } = this.state;
        const earlier = messages.at(-1)?.role === "assistant" ? messages.slice(0, -1) : messages;
        this.update({ messages: [...earlier, answer] });
      },
      // Apart from the stream, which must go on if the page's own code throws.
      onData: (part) => queueMicrotask(() => options.onData?.(part as never)),
    });
  }

  /** Loads the chat and keeps it current. The function that it returns only hangs up. */
  open = () => {
    this.show({ drafts: this.typed.get().drafts });
    return this.connection.open();
  };

  send = (question: Question) => this.ask(question, NEXT_QUESTION, {});

  /** Asks anew from that question on. Its files stay, unless others are given. */
  edit = async (messageId: string, question: Question) => {
    const { messages } = this.state;
    const index = messages.findIndex(({ id, role }) => id === messageId && role === "user");
    const edited = messages[index];
    if (!edited) throw new RangeError(`This chat has no question with the id ${messageId}.`);
    const given = typeof question === "string" ? { text: question } : question;
    const files = given.files ?? edited.parts.filter((part) => part.type === "file");
    await this.ask({ ...given, files }, messageId, { after: messages[index - 1]?.id ?? null });
  };

  /** Sends one of `unsent` again. It keeps its id, so the server never answers it twice. */
  resend = async (messageId: string) => {
    const unsent = this.typed.get().unsent.find(({ message }) => message.id === messageId);
    if (unsent && !this.onTheirWay.has(messageId)) await this.postQuestion(unsent);
  };

  discard = (messageId: string) => {
    this.forget((id) => id === messageId);
    if (this.failed?.change.question?.id === messageId) this.failed = undefined;
    this.show({ problems: this.without("refusal") });
  };

  /** Answers a card. All replies go out together, once nothing else waits. */
  decide = async (decision: Decision) => {
    const call = this.waiting().find(({ approval }) => approval?.id === decision.id);
    const { reason, edits } = decision;
    if (call) await this.reply(call.toolCallId, decision, { reason, edits });
  };

  /** Gives the output of a call that waits for the page, such as a question. An `Error` fails it. */
  answer = async (toolCallId: string, output: unknown) => {
    const reply =
      output instanceof Error ? { errorText: output.message } : { output: output ?? null };
    if (this.waiting().some((call) => call.toolCallId === toolCallId && fits(reply, call))) {
      await this.reply(toolCallId, reply, typeof output === "string" ? { text: output } : {});
    }
  };

  /** Continues a failed answer. `regenerate` would drop it, and the record of its calls. */
  retry = () => this.postReplies({});

  /** Makes a new version of an answer: the last one by default. */
  regenerate = async (messageId = this.state.messages.at(-1)?.id) => {
    const { messages } = this.state;
    const index = messages.findIndex(({ id }) => id === messageId);
    if (index < 0) return;
    await this.change({
      failure: "No new answer was begun.",
      request: this.posting({ trigger: "regenerate-message", messageId }),
      retry: () => this.regenerate(messageId),
      messages: messages.slice(0, messages[index]?.role === "user" ? index + 1 : index),
    });
  };

  /** Makes one of a message's `versions`, and what followed it, the conversation. */
  select = (version: string): Promise<void> =>
    this.change({
      failure: "That version was not selected.",
      request: (signal) =>
        this.server.request(this.url, { method: "PATCH", json: { version }, signal }),
      retry: () => this.select(version),
      messages: this.state.messages,
      phase: "loading",
    });

  stop = async () => {
    if (this.state.phase !== "answering") return;
    const last = this.state.messages.at(-1);
    const named = last?.role === "assistant" ? last : this.sending?.question;
    this.show({ problems: this.without("stop") });
    try {
      await this.connection.stop(named?.id);
    } catch (error) {
      const text = `The answer was not stopped. ${textOf(error)}`;
      if (this.state.phase !== "answering") return;
      this.show({ problems: this.with({ kind: "stop", text, status: statusOf(error) }) });
    }
  };

  /** Adds to a draft, or removes it with `null`. */
  setDraft = (key: string, fields: Draft | null) => {
    const before = this.typed.get().drafts;
    const draft = filtered({ ...before[key], ...fields }, (_, v) => v !== undefined && v !== "");
    const isKept = fields !== null && Object.keys(draft).length > 0;
    const drafts = filtered({ ...before, [key]: draft }, (each) => each !== key || isKept);
    const answerId = latestCall(this.state.messages, key)?.message.id;
    const answerIds = { ...this.typed.get().answerIds, ...(answerId && { [key]: answerId }) };
    this.typed.set({ drafts, answerIds: filtered(answerIds, (each) => each in drafts) });
    this.update({ drafts });
  };

  /** A file part's content. The app's headers go only to this chat's own stored files. */
  file = async (url: string, signal?: AbortSignal) => {
    const path = storedPath(url);
    const response = await (path
      ? this.server.request(this.url + path, { signal })
      : fetch(url, { signal }));
    if (!response.ok) throw new Error(`The file's server answered ${response.status}.`);
    return defused(await response.blob());
  };

  private async ask(question: Question, draftKey: string, fields: Unsent<M>["fields"]) {
    const { text, files = [], body } = typeof question === "string" ? { text: question } : question;
    const attached = [...files];
    if (!text?.trim() && attached.length === 0) return;
    const id = generateId();
    const words = text ? [{ type: "text", text }] : [];
    const withFiles = (parts: UIMessage["parts"]): Unsent<M> => ({
      message: { id, role: "user", parts: [...parts, ...words] } as M,
      fields: { ...body, ...fields },
    });
    // The words leave the draft before any file is read, so a second Enter finds nothing to send.
    let unsent = withFiles([]);
    this.onTheirWay.add(id);
    this.keep(attached.length > 0 ? { ...unsent, lacksFiles: true } : unsent);
    // A button may send words of its own while the person has typed others.
    const typed = () => this.typed.get().drafts[draftKey]?.text ?? "";
    if (typed().trim() === (text ?? "").trim()) this.setDraft(draftKey, null);
    if (attached.length > 0) {
      try {
        unsent = withFiles(await Promise.all(attached.map(toPart)));
      } catch (error) {
        this.setDraft(draftKey, { text: [text, typed()].filter(Boolean).join("\n") });
        this.forget((each) => each === id);
        const line = `A file could not be read, so nothing was sent. ${textOf(error)}`;
        return this.show({ problems: this.with({ kind: "refusal", text: line }) });
      }
      this.keep(unsent);
    }
    if (this.state.phase === "loading") await this.firstLoad.promise;
    await this.postQuestion(unsent);
  }

  private async postQuestion({ message, fields }: Unsent<M>) {
    const { messages, phase } = this.state;
    const failure = "Your message was not taken.";
    const retry = () => this.resend(message.id);
    if (phase !== "idle") {
      this.onTheirWay.delete(message.id);
      const text = `${failure} The chat is ${phase === "closed" ? phase : `still ${phase}`}.`;
      const refusal = { kind: "refusal", text, ...(phase !== "closed" && { retry }) } as const;
      return this.show({ problems: this.with(refusal) });
    }
    const { after } = fields;
    const end = after === undefined ? Infinity : messages.findIndex(({ id }) => id === after) + 1;
    this.onTheirWay.add(message.id);
    await this.change({
      failure,
      request: this.posting({ ...fields, message }),
      retry,
      messages: [...messages.slice(0, end), message],
      question: message,
    });
  }

  private waiting() {
    return this.state.phase === "idle" ? waitingCalls(this.state.messages.at(-1)) : [];
  }

  /** Its words are also kept as a draft, for a call that is refused and so asks again. */
  private async reply(toolCallId: string, reply: Reply, words: Draft) {
    this.setDraft(
      toolCallId,
      filtered(words, (_, value) => value !== undefined),
    );
    this.typed.set({ replies: { ...this.typed.get().replies, [toolCallId]: reply } });
    await this.showIdle();
  }

  /** Shows the replies that are held back, or sends them if no other call waits. */
  private async showIdle(change: Partial<ChatState<M>> = {}) {
    const { replies } = this.typed.get();
    const messages = this.withLastReplied(replies);
    this.show({ ...change, phase: "idle", messages });
    if (Object.keys(replies).length > 0 && this.waiting().length === 0) {
      await this.postReplies(replies);
    }
  }

  private withLastReplied(replies: Replies) {
    const last = this.saved.messages.at(-1);
    return last ? [...this.saved.messages.slice(0, -1), withReplies(last, replies)] : [];
  }

  private async postReplies(replies: Replies) {
    const messages = this.withLastReplied(replies);
    const message = messages.at(-1);
    if (this.state.phase !== "idle" || message?.role !== "assistant") return;
    const isRetry = Object.keys(replies).length === 0;
    // Once they have been tried, only the person may send them again, and never a reload.
    this.typed.set({ replies: {} });
    await this.change({
      failure: isRetry ? "The answer was not continued." : "Your answer was not taken.",
      request: this.posting({ message, edits: editsIn(replies) }),
      retry: () => {
        const stillFit = this.stillFitting(replies);
        if (Object.keys(stillFit).length === Object.keys(replies).length) this.postReplies(replies);
      },
      messages,
      continued: message,
    });
  }

  private stillFitting(replies: Replies) {
    const calls = waitingCalls(this.saved.messages.at(-1));
    return filtered(replies, (id, reply) =>
      calls.some((c) => c.toolCallId === id && fits(reply, c)),
    );
  }

  private posting(fields: object) {
    return async (signal: AbortSignal) => {
      const json = { ...(await resolve(this.options.body)), ...fields, id: this.options.id };
      return this.server.request(this.server.api, { method: "POST", json, signal });
    };
  }

  private async change(change: Change<M>) {
    if (this.state.phase !== "idle") return;
    const { messages, phase = "answering", question, continued } = change;
    this.failed = undefined;
    this.sending = change;
    this.show({ phase, messages, problems: [] });
    const request = (signal: AbortSignal) =>
      change.request(signal).catch((error) => {
        this.failed = { change, error, before: this.saved };
        throw error;
      });
    try {
      await this.connection.change(request, continued);
      this.forget((id) => id === question?.id);
    } catch {
      // The next load tells the person.
    } finally {
      if (this.sending === change) this.sending = undefined;
    }
  }

  private onLoad(saved: Saved<M>) {
    const { title, details, messages, running } = saved;
    this.saved = saved;
    this.forget((id) => messages.some((message) => message.id === id));
    this.state = { ...this.state, problems: this.without("outage") };
    const problems = this.reviewed();
    this.firstLoad.resolve();
    if (running) {
      // What was shown of the answer stays until its replay takes its place.
      const [question, answer] = this.state.messages.slice(messages.length - 1);
      const isSame = question?.id === messages.at(-1)?.id && answer?.role === "assistant";
      const shown = isSame ? [...messages, answer] : messages;
      return this.show({ title, details, problems, phase: "answering", messages: shown });
    }
    const kept = this.typed.get();
    const drafts = filtered(kept.drafts, (key, draft) => {
      const answerId = kept.answerIds[key];
      return !answerId || isStillNeeded(draft, key, answerId, messages);
    });
    const answerIds = filtered(kept.answerIds, (key) => key in drafts);
    this.typed.set({ drafts, answerIds, replies: this.stillFitting(kept.replies) });
    const left = problems.filter(({ kind }) => kind !== "stop");
    void this.showIdle({ title, details, drafts, problems: left });
  }

  private onOutage(error: unknown) {
    const retry = mayPass(error) ? this.connection.reload : undefined;
    const outage: Problem = { kind: "outage", text: textOf(error), status: statusOf(error), retry };
    this.state = { ...this.state, problems: this.with(outage) };
    this.firstLoad.resolve();
    if (this.failed && (!retry || isRefusal(this.failed.error))) {
      const { messages } = this.saved;
      this.show({ problems: this.reviewed(), phase: retry ? "idle" : "closed", messages });
    } else {
      this.show(retry ? {} : { phase: "closed" });
    }
  }

  /** The problems, with what the server's copy says of the request that failed. */
  private reviewed() {
    if (!this.failed) {
      const lacksFiles = this.refused().some((each) => each.lacksFiles);
      const text = "The browser could not keep the files of an unsent message.";
      return lacksFiles ? this.with({ kind: "refusal", text }) : this.state.problems;
    }
    const { change, error } = this.failed;
    this.onTheirWay.delete(change.question?.id ?? "");
    if (hasArrived(this.failed, this.saved)) {
      this.failed = undefined;
      return this.without("refusal");
    }
    const status = statusOf(error);
    const isBusy = status === 409 && change.question;
    const retry = mayPass(error) || isBusy ? change.retry : undefined;
    return this.with({
      kind: "refusal",
      text: `${change.failure} ${textOf(error)}`,
      status,
      retry,
    });
  }

  private keep(unsent: Unsent<M>) {
    const others = this.typed
      .get()
      .unsent.filter(({ message }) => message.id !== unsent.message.id);
    this.typed.set({ unsent: [...others, unsent] });
  }

  /** The kept questions that no request is about to deliver. */
  private refused() {
    return this.typed.get().unsent.filter(({ message }) => !this.onTheirWay.has(message.id));
  }

  private forget(isMeant: (messageId: string) => boolean) {
    const { unsent } = this.typed.get();
    const meant = unsent.filter(({ message }) => isMeant(message.id));
    for (const { message } of meant) this.onTheirWay.delete(message.id);
    if (meant.length > 0) this.typed.set({ unsent: unsent.filter((u) => !meant.includes(u)) });
  }

  private without(kind: Problem["kind"]) {
    return this.state.problems.filter((problem) => problem.kind !== kind);
  }

  /** In the place of the last one of its kind, so that no banner moves under the pointer. */
  private with(problem: Problem) {
    const { problems } = this.state;
    const index = problems.findIndex(({ kind }) => kind === problem.kind);
    return index < 0 ? [...problems, problem] : problems.with(index, problem);
  }

  private show(change: Partial<ChatState<M>>) {
    const refused = this.refused();
    const edits = refused.filter(({ fields }) => fields.after !== undefined);
    this.update({
      ...change,
      unsent: refused.map(({ message }) => message),
      unsentEdits: edits.map(({ message }) => message.id),
      held: Object.keys(this.typed.get().replies),
    });
  }
}

/** A call's draft lasts while the call waits. Words that were never used last longer. */
function isStillNeeded(draft: Draft, toolCallId: string, answerId: string, messages: UIMessage[]) {
  const latest = latestCall(messages, toolCallId);
  // Some models number their calls anew in each answer. A new card must not get an old one's edits.
  if (latest && latest.message.id !== answerId) return false;
  if (latest?.call.state.startsWith("output-")) {
    // The card may have been denied, or approved elsewhere without these edits.
    const input = latest.call.input as Draft["edits"];
    return Object.entries(draft.edits ?? {}).some(([name, value]) => !isSame(value, input?.[name]));
  }
  if (waitingCalls(messages.at(-1)).some((call) => call === latest?.call)) return true;
  return Boolean(draft.text || draft.reason || Object.keys(draft.edits ?? {}).length > 0);
}

function hasArrived<M extends UIMessage>({ change, error, before }: Failed<M>, now: Saved<M>) {
  if (change.question) return now.messages.some(({ id }) => id === change.question?.id);
  const ending = ({ messages, details }: Saved<M>) => JSON.stringify([messages.at(-1), details]);
  return !isRefusal(error) && (now.running || ending(now) !== ending(before));
}
