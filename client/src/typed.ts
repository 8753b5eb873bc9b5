/** What a person has typed in one chat, kept in the browser until the server has it. */
import type { UIMessage } from "ai";
import type { Replies } from "./answer.js";
import type { Draft, ServerOptions } from "./types.js";

export type Unsent<M> = {
  message: M;
  /** More fields for its request. */
  fields: { after?: string | null };
  /** The storage had no room for its files. */
  lacksFiles?: true;
};
type Contents<M> = {
  unsent: Unsent<M>[];
  drafts: Record<string, Draft>;
  /** The keys of the drafts that end with a call. An edit's must outlast a switch of versions. */
  callIds: string[];
  replies: Replies;
};
const NOTHING: Contents<never> = { unsent: [], drafts: {}, callIds: [], replies: {} };

export class Typed<M extends UIMessage> {
  private readonly key: string;
  private contents?: Contents<M>;
  private lacksRoom = false;

  constructor(
    chatUrl: string,
    private readonly storage: ServerOptions["storage"],
  ) {
    this.key = `agentstream:1:${chatUrl}`;
  }

  /** The storage is first read here, since a server that renders the page has none. */
  get(): Contents<M> {
    this.contents ??= { ...NOTHING, ...this.read() };
    return this.contents;
  }

  set(change: Partial<Contents<M>>) {
    const contents = { ...this.get(), ...change };
    this.contents = contents;
    // Or each keystroke would encode the same photo in vain.
    this.lacksRoom = (this.lacksRoom && !change.unsent) || !this.write(contents);
    if (this.lacksRoom) this.write({ ...contents, unsent: contents.unsent.map(withoutFiles) });
  }

  clear() {
    this.set(NOTHING);
  }

  private read(): Partial<Contents<M>> | undefined {
    try {
      return JSON.parse((this.storage ?? sessionStorage).getItem(this.key) ?? "{}");
    } catch {
      return undefined;
    }
  }

  /** A storage may be full or forbidden. The contents then last as long as the page. */
  private write(contents: Contents<M>) {
    try {
      const storage = this.storage ?? sessionStorage;
      const isEmpty = Object.values(contents).every((each) => Object.keys(each).length === 0);
      if (isEmpty) storage.removeItem(this.key);
      else storage.setItem(this.key, JSON.stringify(contents));
      return true;
    } catch {
      return false;
    }
  }
}

function withoutFiles<M extends UIMessage>(unsent: Unsent<M>): Unsent<M> {
  const { message } = unsent;
  const parts = message.parts.filter((p) => !(p.type === "file" && p.url.startsWith("data:")));
  if (parts.length === message.parts.length) return unsent;
  return { ...unsent, message: { ...message, parts }, lacksFiles: true };
}

export const filtered = <T>(record: Record<string, T>, keep: (key: string, value: T) => boolean) =>
  Object.fromEntries(Object.entries(record).filter(([key, value]) => keep(key, value)));
