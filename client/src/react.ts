"use client";

import type { UIMessage } from "ai";
import {
  useEffect,
  useInsertionEffect,
  useMemo,
  useRef,
  useState,
  useSyncExternalStore,
} from "react";
import { storedPath } from "./files.js";
import { ChatList, type ListOptions } from "./list.js";
import { resolve, textOf } from "./server.js";
import { ChatSession } from "./session.js";
import type { AgentMessage, ChatOptions, ServerOptions } from "./types.js";

export type AgentChat<M extends UIMessage = AgentMessage> = ReturnType<typeof useAgentChat<M>>;

/** Each mounted list, so that a turn in a chat of this page moves that chat to the top. */
const lists = new Set<ChatList>();

/** A `ChatSession`'s state and actions. Only a new `id` or `api` opens another. */
export function useAgentChat<M extends UIMessage = AgentMessage>(options: ChatOptions<M>) {
  const { id, api } = options;
  const latest = useLatest(options);
  // biome-ignore lint/correctness/useExhaustiveDependencies: The other options are read when used.
  const session = useMemo(
    () =>
      new ChatSession<M>({
        ...options,
        ...alwaysLatest(latest),
        body: () => resolve(latest.current.body),
        onData: (part) => latest.current.onData?.(part),
      }),
    [id, api],
  );
  useEffect(() => session.open(), [session]);
  const state = useSyncExternalStore(session.subscribe, session.getState, session.getState);

  const { title, messages } = state;
  const lastAnswerId = messages.findLast(({ role }) => role === "assistant")?.id;
  useEffect(() => {
    if (title || lastAnswerId) for (const list of lists) void list.refresh();
  }, [title, lastAnswerId]);

  const { send, edit, resend, discard, decide, answer, retry, regenerate, select, stop } = session;
  const actions = { send, edit, resend, discard, decide, answer, retry, regenerate, select, stop };
  return { ...state, ...actions, setDraft: session.setDraft, file: session.file };
}

export function useChatList(options: ListOptions = {}) {
  const latest = useLatest(options);
  // biome-ignore lint/correctness/useExhaustiveDependencies: The other options are read when used.
  const list = useMemo(
    () => new ChatList({ ...options, ...alwaysLatest(latest) }),
    [options.api, options.limit],
  );
  useEffect(() => {
    const refresh = () => void (document.visibilityState === "hidden" || list.refresh());
    document.addEventListener("visibilitychange", refresh);
    lists.add(list);
    void list.refresh();
    return () => {
      document.removeEventListener("visibilitychange", refresh);
      lists.delete(list);
    };
  }, [list]);
  const state = useSyncExternalStore(list.subscribe, list.getState, list.getState);
  const { loadMore, refresh, rename, remove } = list;
  return { ...state, loadMore, refresh, rename, remove };
}

/** A file part's `url` for an `<img>` or a link, which cannot send the app's headers. */
export function useFileUrl({ file }: Pick<ChatSession, "file">, url: string) {
  const [fetched, setFetched] = useState<{ from?: string; url?: string; error?: string }>({});
  useEffect(() => {
    if (!storedPath(url)) return;
    const unmounted = new AbortController();
    const { signal } = unmounted;
    file(url, signal).then(
      (blob) => {
        if (signal.aborted) return;
        const local = URL.createObjectURL(blob);
        signal.addEventListener("abort", () => URL.revokeObjectURL(local));
        setFetched({ from: url, url: local });
      },
      (error) => signal.aborted || setFetched({ from: url, error: textOf(error) }),
    );
    return () => unmounted.abort();
  }, [file, url]);
  if (!storedPath(url)) return { url, error: undefined };
  const current = fetched.from === url ? fetched : {};
  return { url: current.url, error: current.error };
}

function useLatest<T>(value: T) {
  const latest = useRef(value);
  // Before any other effect, which may send a request.
  useInsertionEffect(() => {
    latest.current = value;
  });
  return latest;
}

const alwaysLatest = (latest: { current: ServerOptions }): ServerOptions => ({
  headers: () => resolve(latest.current.headers),
  fetch: (url, init) => (latest.current.fetch ?? fetch)(url, init),
});
