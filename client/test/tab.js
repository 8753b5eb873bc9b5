import { randomUUID } from "node:crypto";
import { ChatSession } from "../dist/index.js";

export const api = `${process.env.SERVER_URL}/api/chat`;
export const concurrently = { concurrency: 4 };

export const texts = ({ messages }) =>
  messages.map(({ parts }) => parts.map((part) => part.text ?? "").join(""));
export const calls = ({ messages }) => messages.at(-1).parts.filter((part) => part.toolCallId);
export const line = (status, text) => new Response(text, { status });

export async function until(condition, describe = () => "") {
  const deadline = Date.now() + 20_000;
  while (!condition()) {
    if (Date.now() > deadline) throw new Error(`Never true: ${condition}\n${describe()}`);
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
}

export function storageOf(room = Infinity) {
  const items = new Map();
  return {
    items,
    getItem: (key) => items.get(key) ?? null,
    removeItem: (key) => items.delete(key),
    setItem(key, value) {
      if (value.length > room) throw new RangeError("The storage is full.");
      items.set(key, value);
    },
  };
}

export const behindItsBack = (action, id, fields = {}) =>
  fetch(`${process.env.SERVER_URL}/test/${action}/${id}`, {
    method: "POST",
    body: JSON.stringify({ user: "ann", ...fields }),
  });

/** An open session, with a record of its requests. `network` can stand in for `fetch`. */
export async function openTab(test, given = {}) {
  const options = {
    id: randomUUID(),
    storage: storageOf(),
    headers: { "x-user": "ann" },
    ...given,
  };
  const requests = [];
  const session = new ChatSession({
    ...options,
    api,
    fetch: async (url, init) => {
      requests.push({ url, ...init, json: init.body && JSON.parse(init.body) });
      return tab.network(url, init);
    },
  });
  const tab = {
    ...options,
    session,
    requests,
    network: given.network ?? fetch,
    get state() {
      return session.getState();
    },
    get posts() {
      return requests.filter(({ url }) => url === api).map(({ json }) => json);
    },
    async until(condition) {
      const describe = () => JSON.stringify(tab.state);
      await until(() => condition(tab.state), describe);
      return tab.state;
    },
    idle: () => tab.until(({ phase }) => phase === "idle"),
    /** Does one thing, and gives the state once the chat is idle again. */
    async do(action, ...values) {
      await session[action](...values);
      return tab.idle();
    },
    onNextPost(network) {
      tab.network = (url, init) => {
        if (url !== api) return fetch(url, init);
        tab.network = fetch;
        return network(url, init);
      };
    },
    reload() {
      close();
      return openTab(test, options);
    },
  };
  const close = session.open();
  test.after(close);
  await tab.until(({ phase, problems }) => phase !== "loading" || problems.length > 0);
  return tab;
}
