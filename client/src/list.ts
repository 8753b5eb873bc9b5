/** The user's chats, latest first. */
import { Observable } from "./observable.js";
import { Server, statusOf, textOf } from "./server.js";
import { Typed } from "./typed.js";
import type { ChatSummary, ServerOptions } from "./types.js";

export type ListOptions = ServerOptions & {
  /** How many chats are shown at first, and added by each `loadMore`: 50 by default. */
  limit?: number;
};
type State = { chats: ChatSummary[]; hasMore: boolean; isLoading: boolean; error?: string };
type Page = { chats: ChatSummary[]; next: string | null };

export class ChatList extends Observable<State> {
  private readonly server: Server;
  private readonly limit: number;
  private length: number;
  private loading = new AbortController();

  constructor(private readonly options: ListOptions) {
    super({ chats: [], hasMore: false, isLoading: true });
    this.server = new Server(options);
    this.length = this.limit = options.limit ?? 50;
  }

  /** Loads as many as are shown, from the top: a chat that gets a turn moves between pages. */
  refresh = async () => {
    this.loading.abort();
    this.loading = new AbortController();
    const { signal } = this.loading;
    const chats = new Map<string, ChatSummary>();
    let next: string | null = "";
    this.update({ isLoading: true });
    try {
      do {
        const query = new URLSearchParams({ limit: `${this.length - chats.size}`, cursor: next });
        const response = await this.server.request(`${this.server.api}?${query}`, { signal });
        const page: Page = await this.server.json(response);
        for (const chat of page.chats) chats.set(chat.id, chat);
        next = page.next;
      } while (next && chats.size < this.length);
      const loaded = { chats: [...chats.values()], hasMore: Boolean(next), error: undefined };
      if (!signal.aborted) this.update({ ...loaded, isLoading: false });
    } catch (error) {
      if (!signal.aborted) this.update({ error: textOf(error), isLoading: false });
    }
  };

  loadMore = () => {
    this.length = this.state.chats.length + this.limit;
    return this.refresh();
  };

  /** Says whether it worked. If not, `error` says why. */
  rename = (id: string, title: string) =>
    this.change(this.server.request(this.server.urlOf(id), { method: "PATCH", json: { title } }));

  /** As `rename`. It also removes what the person had typed in that chat. */
  remove = (id: string) => this.change(this.delete(this.server.urlOf(id)));

  private async delete(url: string) {
    await this.server.request(url, { method: "DELETE" }).catch((error) => {
      if (statusOf(error) !== 404) throw error;
    });
    new Typed(url, this.options.storage).clear();
  }

  private async change(request: Promise<unknown>) {
    try {
      await request;
    } catch (error) {
      this.update({ error: textOf(error) });
      return false;
    }
    await this.refresh();
    return true;
  }
}
