/** What a person has typed in one chat, kept in the browser until the server has it. */
import type { UIMessage } from "ai";
import type { Replies } from "./answer.js";
import type { Draft, ServerOptions } from "./types.js";

export type Unsent<M> = {
  message: M;
  /** More fields for its request. */
  fields: { after?: string | null };
  /** The storage had no room for its files, or they were still being read. */
  lacksFiles?: true;
};
type Contents<M> = {
  unsent: Unsent<M>[];
  drafts: Record<string, Draft>;
  /** For each draft that belongs to a call, the id of that call's message. */
  answerIds: Record<string, string>;
  replies: Replies;
};
const NOTHING: Contents<never> = { unsent: [], drafts: {}, answerIds: {}, replies: {} };

/** Other tabs may share the storage, so each writes only its own changes into what is there. */
export class Typed<M extends UIMessage> {
  private readonly key: string;
  private contents?: Contents<M>;
  /** This tab's contents when it first read the storage, or last wrote to it. */
  private written: Contents<M> = NOTHING;
  private lacksRoom = false;

  constructor(
    chatUrl: string,
    private readonly storage: ServerOptions["storage"],
  ) {
    this.key = `agentstream:1:${chatUrl}`;
  }

  /** The storage is first read here, since a server that renders the page has none. */
  get(): Contents<M> {
    if (!this.contents) this.contents = this.written = this.read();
    return this.contents;
  }

  set(change: Partial<Contents<M>>) {
    const { unsent, ...before } = this.get();
    if (!change.unsent && isSame(before, { ...before, ...change })) return;
    const contents = { unsent, ...before, ...change };
    this.contents = contents;
    // Or each keystroke would encode the same photo in vain.
    this.lacksRoom = (this.lacksRoom && !change.unsent) || !this.write(contents);
    if (this.lacksRoom) this.write({ ...contents, unsent: contents.unsent.map(withoutFiles) });
  }

  clear() {
    this.set(NOTHING);
  }

  private read(): Contents<M> {
    try {
      const stored = (this.storage ?? sessionStorage).getItem(this.key);
      return { ...NOTHING, ...JSON.parse(stored ?? "{}") };
    } catch {
      return NOTHING;
    }
  }

  /** A storage may be full or forbidden. The contents then last as long as the page. */
  private write(contents: Contents<M>) {
    try {
      const storage = this.storage ?? sessionStorage;
      const all = merged(this.read(), this.written, contents);
      if (Object.values(all).every(isEmpty)) storage.removeItem(this.key);
      else storage.setItem(this.key, JSON.stringify(all));
      this.written = contents;
      return true;
    } catch {
      return false;
    }
  }
}

export const isSame = (a: unknown, b: unknown) =>
  a === b || JSON.stringify(a) === JSON.stringify(b);
const isEmpty = (value: object) => Object.keys(value).length === 0;

/** What is stored, with one tab's changes from `before` to `after`. */
function merged<M extends UIMessage>(
  stored: Contents<M>,
  before: Contents<M>,
  after: Contents<M>,
): Contents<M> {
  const drafts = { ...stored.drafts };
  for (const key of Object.keys({ ...before.drafts, ...after.drafts })) {
    const [old = {}, now = {}] = [before.drafts[key], after.drafts[key]];
    if (isSame(old, now)) continue;
    const draft = patched(drafts[key] ?? old, old, now);
    if (isEmpty(draft)) delete drafts[key];
    else drafts[key] = draft;
  }
  const unsent = new Map(stored.unsent.map((each) => [each.message.id, each]));
  for (const { message } of before.unsent) {
    if (!after.unsent.some((each) => each.message.id === message.id)) unsent.delete(message.id);
  }
  for (const each of after.unsent) {
    if (!before.unsent.includes(each)) unsent.set(each.message.id, each);
  }
  return {
    unsent: [...unsent.values()],
    drafts,
    answerIds: filtered({ ...stored.answerIds, ...after.answerIds }, (key) => key in drafts),
    replies: patched(stored.replies, before.replies, after.replies),
  };
}

/** A value that this tab removed stays if another tab has changed it meanwhile. */
function patched<T, R extends Record<string, T>>(stored: R, before: R, after: R) {
  const kept = filtered(stored, (key, value) => key in after || !isSame(value, before[key]));
  return { ...kept, ...filtered(after, (key, value) => !isSame(value, before[key])) } as R;
}

function withoutFiles<M extends UIMessage>(unsent: Unsent<M>): Unsent<M> {
  const { message } = unsent;
  const parts = message.parts.filter((p) => !(p.type === "file" && p.url.startsWith("data:")));
  if (parts.length === message.parts.length) return unsent;
  return { ...unsent, message: { ...message, parts }, lacksFiles: true };
}

export const filtered = <T>(record: Record<string, T>, keep: (key: string, value: T) => boolean) =>
  Object.fromEntries(Object.entries(record).filter(([key, value]) => keep(key, value)));
