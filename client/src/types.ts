import type { ChatOnDataCallback, FileUIPart, UIMessage } from "ai";
import type { AgentDataParts, AgentMetadata } from "./generated.js";

export type AgentMessage<TManifest = unknown> = UIMessage<AgentMetadata, AgentDataParts<TManifest>>;

/** A function is called before each request, so it can refresh a token. */
export type Resolvable<T> = T | (() => T | PromiseLike<T>);

export type ServerOptions = {
  /** Where `ChatApp` is mounted: `/api/chat` by default. */
  api?: string;
  headers?: Resolvable<HeadersInit | undefined>;
  fetch?: typeof fetch;
  /** Seconds without a byte after which a connection counts as lost: 40 by default. */
  silenceTimeout?: number;
  /** Keeps what the person typed: `sessionStorage` by default. */
  storage?: Pick<Storage, "getItem" | "setItem" | "removeItem">;
};

export type ChatOptions<M extends UIMessage> = ServerOptions & {
  id: string;
  /** More fields for each request that starts a turn. The agent finds them in `request.extra`. */
  body?: Resolvable<object | undefined>;
  onData?: ChatOnDataCallback<M>;
};

export type Question =
  string | { text?: string; files?: Iterable<File | FileUIPart>; body?: object };

export type Decision = {
  /** The approval's id. */
  id: string;
  approved: boolean;
  reason?: string;
  edits?: Record<string, unknown>;
};

/** What the person has typed in one place. A page may add fields of its own. */
export type Draft = {
  text?: string;
  reason?: string;
  edits?: Record<string, unknown>;
  [field: string]: unknown;
};

export type Problem = {
  /** The chat cannot be loaded, a request changed nothing, or a Stop did not arrive. */
  kind: "outage" | "refusal" | "stop";
  text: string;
  /** Absent if the server gave no answer. */
  status?: number;
  /** Present if another try may work. */
  retry?: () => void;
};

export type Details = { createdAt: string; version: string; versions: string[] };

export type ChatState<M extends UIMessage> = {
  /** `closed`: the chat was deleted, or this user may not read it. */
  phase: "loading" | "idle" | "answering" | "closed";
  title: string;
  messages: M[];
  /** By a stored message's id. */
  details: Record<string, Details>;
  /** Questions that the server has not taken. Each stays until it is resent or discarded. */
  unsent: M[];
  /** The ids of those that are edits: resending one asks anew from the edited question on. */
  unsentEdits: string[];
  /** The `toolCallId`s whose replies this tab holds back until no other call waits. */
  held: string[];
  /** Under `"message"` for the next question, a question's id for its edit, or a `toolCallId`. */
  drafts: Record<string, Draft>;
  /** A turn that failed is not among them: its message says so. */
  problems: Problem[];
};

export type ChatSummary = { id: string; title: string; updatedAt: string };
