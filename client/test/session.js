import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { ChatSession } from "../dist/index.js";
import { api, behindItsBack, calls, concurrently, openTab, texts } from "./tab.js";

describe("a session", concurrently, () => {
  it("posts only the new message, and the agent gets its files", async (t) => {
    const tab = await openTab(t);
    const files = [new File(["<script>"], "a.html", { type: "text/html" })];
    const { messages } = await tab.do("send", { text: "Look", files });
    assert.equal(texts({ messages })[1], "Look #1 data:text/html;base64,PHNjcmlwdD4=");
    await tab.do("send", "More");
    assert.deepEqual(Object.keys(tab.posts[1]).sort(), ["id", "message"]);
    assert.equal(tab.storage.items.size, 0);

    const { url } = messages[0].parts[0];
    assert.equal((await fetch(new URL(url, api))).status, 401);
    const file = await tab.session.file(url);
    assert.deepEqual([await file.text(), file.type], ["<script>", "application/octet-stream"]);
    const before = tab.requests.length;
    assert.equal(await (await tab.session.file("data:,hi")).text(), "hi");
    assert.ok(tab.requests.slice(before).every((request) => !request.url.startsWith("data:")));
  });

  it("asks for its headers and body each time, and passes transient parts on", async (t) => {
    const notices = [];
    let [tokens, turns] = [0, 0];
    const tab = await openTab(t, {
      headers: async () => (tokens++ ? { "x-user": "ann" } : {}),
      body: () => ({ turn: ++turns, id: "another" }),
      onData: (part) => notices.push(part.data.text),
    });
    await tab.idle();
    await tab.do("send", "extra");
    const state = await tab.do("send", { text: "extra", body: { mode: "fast" } });
    assert.deepEqual(texts(state), ["extra", "turn=1", "extra", "mode=fast turn=2"]);
    assert.deepEqual([notices, state.problems], [["Looking.", "Looking."], []]);
  });

  it("edits, regenerates and selects versions, and keeps a draft of an edit", async (t) => {
    const tab = await openTab(t);
    await tab.do("send", { text: "One", files: [new File(["a"], "a.txt")] });
    const [first] = (await tab.do("send", "Two")).messages;
    assert.deepEqual(texts(await tab.do("regenerate")).slice(2), ["Two", "Two #2"]);
    const edited = await tab.do("edit", first.id, "Uno");
    assert.deepEqual(texts(edited), ["Uno", "Uno #1 data:application/octet-stream;base64,YQ=="]);
    const { versions } = edited.details[edited.messages[0].id];
    assert.equal(versions.length, 2);
    tab.session.setDraft(edited.messages[0].id, { text: "Eins" });
    assert.deepEqual(texts(await tab.do("select", versions[0])).slice(2), ["Two", "Two #2"]);
    assert.deepEqual(tab.state.drafts, { [edited.messages[0].id]: { text: "Eins" } });
    assert.match((await tab.do("select", "none")).problems[0].text, /not selected/);
    await assert.rejects(tab.session.edit("none", "Hi"), /no question with the id none/);
  });

  it("holds replies until all are in, also over a reload", async (t) => {
    let tab = await openTab(t);
    const [one, two, locate] = calls(await tab.do("send", "card card locate"));
    await tab.do("decide", { id: one.approval.id, approved: true, edits: { text: "mine" } });
    tab = await tab.reload();
    await tab.do("decide", { id: two.approval.id, approved: false, reason: "No" });
    assert.deepEqual(tab.posts, []);
    const state = await tab.do("answer", locate.toolCallId, "Oslo");
    assert.deepEqual(
      calls(state).map((call) => call.output ?? call.state),
      ["posted mine", "output-denied", "Oslo"],
    );
    assert.deepEqual([texts(state)[1], state.drafts, tab.storage.items.size], ["Done.", {}, 0]);
  });

  it("sends a held reply once the other card is answered elsewhere", async (t) => {
    const tab = await openTab(t);
    const [one, two] = calls(await tab.do("send", "card card"));
    await tab.do("decide", { id: one.approval.id, approved: true });
    assert.deepEqual(tab.state.held, [one.toolCallId]);
    await behindItsBack("decide", tab.id, { id: two.approval.id });
    const state = await tab.until((s) => s.phase === "idle" && texts(s)[1] === "Done.");
    const by = Object.values(state.messages[1].metadata.approvals).map((each) => each.by);
    assert.deepEqual(by.sort(), ["ann", "inbox"]);
    assert.deepEqual(state.held, []);
  });

  it("fails a browser call, and continues a failed answer", async (t) => {
    const tab = await openTab(t);
    const [call] = calls(await tab.do("send", "locate"));
    const [failed] = calls(await tab.do("answer", call.toolCallId, new Error("No signal")));
    assert.equal(failed.errorText, "No signal");
    const state = await tab.do("send", "fail");
    assert.deepEqual([state.messages[3].metadata.error.retryable, state.problems], [true, []]);
    assert.deepEqual(texts(await tab.do("retry")).slice(2), ["fail", "fail #2"]);
  });

  it("sees a job's turns and another tab's, also in a chat that was new", async (t) => {
    const tab = await openTab(t);
    await behindItsBack("run", tab.id, { text: "Job" });
    await tab.until((state) => state.phase === "idle" && texts(state)[1] === "Job #1");
    const other = await openTab(t, { id: tab.id });
    await other.session.send("hold");
    await tab.until((state) => texts(state)[3] === "Before. ");
    await tab.do("stop");
    assert.equal((await other.idle()).messages[3].metadata.cancelled, true);
  });

  it("names an option that is wrong", async (t) => {
    for (const id of [undefined, "", ".."]) assert.throws(() => new ChatSession({ id }), /id must/);
    assert.throws(() => new ChatSession({ id: "a", silenceTimeout: 0 }), /silenceTimeout/);
    const tab = await openTab(t, { network: () => new Response("<html>") });
    assert.match(tab.state.problems[0].text, /no ChatApp with a history at/);
  });
});
