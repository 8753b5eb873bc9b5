import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { Window } from "happy-dom";
import { createElement, StrictMode, useEffect } from "react";
import { createRoot } from "react-dom/client";
import { renderToString } from "react-dom/server";
import { useAgentChat, useChatList } from "../dist/react.js";
import { api, behindItsBack, texts, until } from "./tab.js";

/** Renders a hook under StrictMode. `page.value` is what it last returned. */
function mount(test, useHook, props) {
  const window = new Window();
  const { document, sessionStorage } = window;
  Object.assign(globalThis, { window, document, sessionStorage });
  const root = createRoot(document.createElement("div"));
  const Page = (props) => {
    page.value = useHook(props);
  };
  const page = {
    render: (props) => root.render(createElement(StrictMode, null, createElement(Page, props))),
    until: (condition) =>
      until(
        () => page.value && condition(page.value),
        () => JSON.stringify(page.value),
      ),
    show(visibilityState) {
      Object.defineProperty(document, "visibilityState", {
        value: visibilityState,
        configurable: true,
      });
      document.dispatchEvent(new window.Event("visibilitychange"));
    },
  };
  test.after(() => root.unmount());
  page.render(props);
  return page;
}

const headers = { "x-user": "ann" };

describe("the hooks", () => {
  it("render on a server, with no request and no storage", () => {
    const options = { id: "ssr", fetch: assert.fail, storage: { getItem: assert.fail } };
    const Page = () => `${useAgentChat(options).phase} ${useChatList(options).isLoading}`;
    assert.equal(renderToString(createElement(Page)), "loading true");
  });

  it("take new options in place, and keep each chat's draft", async (t) => {
    let hasSent = false;
    const useEagerChat = (options) => {
      const chat = useAgentChat({ api, headers, ...options });
      useEffect(() => {
        if (!hasSent) chat.send("extra");
        hasSent = true;
      }, [chat.send]);
      return chat;
    };
    const page = mount(t, useEagerChat, { id: "first", body: { n: 1 } });
    await page.until((chat) => chat.phase === "idle" && texts(chat)[1] === "n=1");
    page.value.setDraft("message", { text: "Half a" });
    page.render({ id: "second" });
    await page.until((chat) => chat.phase === "idle" && chat.messages.length === 0);
    assert.deepEqual(page.value.drafts, {});
    page.render({ id: "first", body: { n: 2 } });
    await page.until((chat) => chat.phase === "idle" && chat.drafts.message?.text === "Half a");
    const before = page.value;
    page.render({ id: "first", body: { n: 3 } });
    await page.until((chat) => chat !== before);
    await before.send("extra");
    await page.until((chat) => texts(chat)[3] === "n=3");
  });

  it("hold no connection while the tab is hidden, and then catch up", async (t) => {
    const signals = [];
    const watching = (url, init) => {
      if (init.method === "POST" || init.headers.has("prefer")) signals.push(init.signal);
      return fetch(url, init);
    };
    const open = () => signals.filter((signal) => !signal.aborted).length;
    const page = mount(t, useAgentChat, { api, headers, id: "hidden", fetch: watching });
    await page.until((chat) => chat.phase === "idle");
    await page.value.send("hold");
    await page.until((chat) => texts(chat)[1] === "Before. ");
    page.show("hidden");
    assert.equal(open(), 0);
    await behindItsBack("release", "hidden");
    page.show("visible");
    await page.until((chat) => texts(chat)[1] === "Before. After." && open() === 1);
    page.show("hidden");
    assert.equal(open(), 0);
  });

  it("keep the list's length when a turn moves a chat to the top", async (t) => {
    for (const id of "abcde") await behindItsBack("run", id, { text: id, user: "bob" });
    const options = { api, headers: { "x-user": "bob" } };
    const page = mount(t, () => ({
      chat: useAgentChat({ ...options, id: "b" }),
      list: useChatList({ ...options, limit: 2 }),
    }));
    const shows = (titles) =>
      page.until(({ list }) => list.chats.map(({ title }) => title).join("") === titles);
    await shows("ed");
    await page.value.list.loadMore();
    await shows("edcb");
    await page.value.chat.send("Again");
    await shows("bedc");
    assert.equal(await page.value.list.rename("d", ""), false);
    await page.until(({ list }) => /title/.test(list.error));
    await page.value.list.rename("e", "E");
    await page.value.list.remove("d");
    await shows("bEca");
    assert.equal(page.value.list.hasMore, false);
  });
});
