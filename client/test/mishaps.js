import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { api, behindItsBack, calls, concurrently, line, openTab, storageOf, texts } from "./tab.js";

/** Passes a stream on up to these words, and then nothing, though the connection stays open. */
const silentAfter = (words) => async (url, init) => {
  const response = await fetch(url, init);
  let isSilent = false;
  const gag = new TransformStream({
    transform(bytes, controller) {
      if (!isSilent) controller.enqueue(bytes);
      isSilent ||= Buffer.from(bytes).includes(words);
    },
    flush: () => new Promise(() => {}),
  });
  return new Response(response.body.pipeThrough(gag), response);
};

const losingTheReply = async (url, init) => {
  await (await fetch(url, init)).text();
  throw new TypeError("reset");
};

describe("after a mishap, a session", concurrently, () => {
  it("resumes a stream that has gone silent, and gives its text and data once", async (t) => {
    const notices = [];
    const onData = (part) => notices.push(part.data.text);
    const tab = await openTab(t, { silenceTimeout: 1, onData });
    tab.onNextPost(silentAfter("Before"));
    await tab.session.send("hold");
    await tab.until((state) => texts(state)[1] === "Before. ");
    const shown = new Set();
    tab.session.subscribe(() => shown.add(texts(tab.state)[1]));
    await tab.until(() => tab.requests.some(({ url }) => url.endsWith("/stream")));
    const resumed = tab.state.messages;
    await tab.until((state) => state.messages !== resumed);
    await behindItsBack("release", tab.id);
    assert.deepEqual((await tab.idle()).problems, []);
    assert.deepEqual([...shown], ["Before. ", "Before. After."]);
    assert.deepEqual(notices, ["Waiting.", "Waiting."]);
  });

  it("is freed from a silent stream by Stop", async (t) => {
    const tab = await openTab(t);
    tab.onNextPost(silentAfter("Before"));
    await tab.session.send("hold");
    await tab.until((state) => texts(state)[1] === "Before. ");
    assert.equal((await tab.do("stop")).messages[1].metadata.cancelled, true);
  });

  it("keeps its problems in their order while an outage lasts", async (t) => {
    const tab = await openTab(t);
    tab.onNextPost(silentAfter("Before"));
    await tab.session.send("hold");
    await tab.until((state) => texts(state)[1] === "Before. ");
    tab.network = () => line(503, "Away.");
    await tab.session.stop();
    await tab.until(({ problems }) => problems.length === 2);
    await tab.session.stop();
    const before = tab.state.problems;
    const after = (await tab.until(({ problems }) => problems !== before)).problems;
    assert.deepEqual([after[0].kind, after[1].kind], ["outage", "stop"]);
    await behindItsBack("release", tab.id);
  });

  it("keeps each refused message over a reload, apart from other chats", async (t) => {
    let tab = await openTab(t);
    for (const text of ["One", "Two"]) {
      tab.session.setDraft("message", { text });
      tab.onNextPost(() => line(503, "Away."));
      const { problems, drafts } = await tab.do("send", { text, body: { mode: text } });
      assert.deepEqual([problems[0].text, drafts], ["Your message was not taken. Away.", {}]);
    }
    tab.session.setDraft("message", { text: "Half a" });
    assert.deepEqual((await tab.do("send", "Three")).problems, []);
    const { state: elsewhere } = await openTab(t, { storage: tab.storage });
    assert.deepEqual([elsewhere.unsent, elsewhere.drafts], [[], {}]);

    tab = await tab.reload();
    const { unsent, drafts } = tab.state;
    assert.deepEqual(
      [texts({ messages: unsent }), drafts.message.text],
      [["One", "Two"], "Half a"],
    );
    tab.session.discard(unsent[0].id);
    tab.session.setDraft("message", null);
    assert.equal(texts(await tab.do("resend", unsent[1].id))[3], "Two #1");
    assert.deepEqual([tab.posts[0].mode, tab.storage.items.size], ["Two", 0]);
  });

  it("keeps a message that is sent while the chat answers", async (t) => {
    const tab = await openTab(t);
    await tab.session.send("hold");
    await tab.session.send("Next");
    await behindItsBack("release", tab.id);
    (await tab.idle()).problems[0].retry();
    const state = await tab.idle();
    assert.deepEqual([texts(state)[3], state.unsent, state.problems], ["Next #1", [], []]);
  });

  it("keeps the words of a message whose files do not fit the storage", async (t) => {
    const tab = await openTab(t, { storage: storageOf(500) });
    tab.onNextPost(() => line(413, "Too large."));
    const files = [new File(["x".repeat(20_000)], "a.txt")];
    const { unsent, problems } = await tab.do("send", { text: "Look", files });
    assert.deepEqual([unsent[0].parts.length, problems[0].retry], [2, undefined]);
    const { state } = await tab.reload();
    assert.deepEqual(state.unsent[0].parts, [{ type: "text", text: "Look" }]);
    assert.match(state.problems[0].text, /could not keep the files/);
  });

  it("keeps refused edits and answers as drafts, and no reload sends them", async (t) => {
    let tab = await openTab(t);
    const [card, locate] = calls(await tab.do("send", "card locate"));
    await tab.do("decide", { id: card.approval.id, approved: true, edits: { other: "mine" } });
    const { problems } = await tab.do("answer", locate.toolCallId, "Oslo");
    assert.match(problems[0].text, /Only these fields may be edited/);
    tab = await tab.reload();
    assert.deepEqual(tab.posts, []);
    assert.deepEqual(tab.state.drafts, {
      [card.toolCallId]: { edits: { other: "mine" } },
      [locate.toolCallId]: { text: "Oslo" },
    });
    await tab.do("decide", { id: card.approval.id, approved: true, edits: { text: "mine" } });
    tab.onNextPost(() => line(503, "Away."));
    (await tab.do("answer", locate.toolCallId, "Oslo")).problems[0].retry();
    assert.equal(calls(await tab.idle())[0].output, "posted mine");
  });

  it("is asked again if it approves without the edits that were refused", async (t) => {
    const tab = await openTab(t);
    const [{ approval }] = calls(await tab.do("send", "card"));
    await tab.do("decide", { id: approval.id, approved: true, edits: { other: "mine" } });
    const [again] = calls(await tab.do("decide", { id: approval.id, approved: true }));
    assert.equal(again.state, "approval-requested");
    const [done] = calls(await tab.do("decide", { id: again.approval.id, approved: true }));
    assert.equal(done.output, "posted draft");
  });

  it("finds that a request arrived, though its reply was lost", async (t) => {
    const tab = await openTab(t);
    tab.onNextPost(losingTheReply);
    const asked = await tab.do("send", "card");
    assert.deepEqual([asked.problems, asked.unsent], [[], []]);
    tab.onNextPost(losingTheReply);
    const state = await tab.do("decide", { id: calls(asked)[0].approval.id, approved: true });
    assert.deepEqual([texts(state)[1], state.problems], ["Done.", []]);
  });

  it("takes a refusal back when its message arrives late", async (t) => {
    const tab = await openTab(t);
    await tab.do("send", "One");
    let deliver;
    tab.onNextPost((url, init) => {
      deliver = () => fetch(url, { ...init, signal: undefined });
      throw new TypeError("reset");
    });
    assert.equal((await tab.do("send", "Two")).unsent.length, 1);
    await (await deliver()).text();
    const state = await tab.until((s) => texts(s)[3] === "Two #1");
    assert.deepEqual([state.problems, state.unsent], [[], []]);
  });

  it("keeps a message that a sign-in page answers with 200", async (t) => {
    const tab = await openTab(t);
    await tab.do("send", "One");
    tab.network = () =>
      new Response("<h1>Sign in</h1>", { headers: { "content-type": "text/html" } });
    const { unsent, problems } = await tab.do("send", "Two");
    assert.deepEqual([texts({ messages: unsent }), tab.storage.items.size], [["Two"], 1]);
    const refusal = problems.find(({ kind }) => kind === "refusal");
    assert.match(refusal.text, /not taken.*sign in/);
    tab.network = fetch;
    refusal.retry();
    const state = await tab.idle();
    assert.deepEqual([texts(state)[3], state.unsent, state.problems], ["Two #1", [], []]);
  });

  it("leaves alone what another tab keeps in the same storage", async (t) => {
    const one = await openTab(t);
    one.session.setDraft("message", { text: "Half" });
    const other = await openTab(t, { id: one.id, storage: one.storage });
    one.onNextPost(() => line(503, "Away."));
    await one.do("send", "Refused");
    one.session.setDraft("message", { text: "Half a" });
    one.session.setDraft("note", { text: "Mine" });
    other.session.setDraft("note", { isOpen: true });
    await other.do("send", "Half");
    const { unsent, drafts } = (await one.reload()).state;
    assert.deepEqual(texts({ messages: unsent }), ["Refused"]);
    assert.deepEqual(drafts, { message: { text: "Half a" }, note: { text: "Mine", isOpen: true } });
  });

  it("keeps the edits of a card that did not run, and gives them to no other", async (t) => {
    let tab = await openTab(t);
    const [edited, untouched] = calls(await tab.do("send", "card card"));
    tab.session.setDraft(edited.toolCallId, { edits: { text: "mine" } });
    tab.session.setDraft(untouched.toolCallId, { isRead: true });
    await tab.do("send", "Wait");
    tab = await tab.reload();
    assert.deepEqual(tab.state.drafts, { [edited.toolCallId]: { edits: { text: "mine" } } });
    const [next] = calls(await tab.do("send", "card"));
    assert.equal(tab.state.drafts[next.toolCallId], undefined);
  });

  it("sends a draft once, with its file, though Enter comes twice", async (t) => {
    const tab = await openTab(t);
    const enter = (files) => tab.session.send({ text: tab.state.drafts.message?.text, files });
    tab.session.setDraft("message", { text: "Look" });
    const sent = [enter([new File(["a"], "a.txt")]), enter([])];
    assert.match([...tab.storage.items.values()][0], /Look/);
    await Promise.all(sent);
    const state = await tab.idle();
    assert.deepEqual([tab.posts.length, state.unsent, state.problems], [1, [], []]);
    assert.match(texts(state)[1], /^Look #1 data:/);

    tab.session.setDraft("message", { text: "Again" });
    const failing = enter([{ arrayBuffer: () => Promise.reject(new Error("It is gone.")) }]);
    tab.session.setDraft("message", { text: "More" });
    await failing;
    assert.deepEqual([tab.state.drafts.message.text, tab.state.unsent], ["Again\nMore", []]);
    assert.match(tab.state.problems[0].text, /could not be read/);
  });

  it("says which unsent messages are edits", async (t) => {
    const tab = await openTab(t);
    const [first] = (await tab.do("send", "One")).messages;
    tab.onNextPost(() => line(503, "Away."));
    await tab.do("edit", first.id, "Uno");
    tab.onNextPost(() => line(503, "Away."));
    const { unsent, unsentEdits } = await tab.do("send", "Two");
    assert.deepEqual([texts({ messages: unsent }), unsentEdits], [["Uno", "Two"], [unsent[0].id]]);
  });

  it("keeps the edits of a card that was approved elsewhere without them", async (t) => {
    const tab = await openTab(t);
    const [card] = calls(await tab.do("send", "card"));
    tab.session.setDraft(card.toolCallId, { edits: { text: "mine" } });
    await behindItsBack("decide", tab.id, { id: card.approval.id });
    const { drafts } = await tab.until((s) => s.phase === "idle" && texts(s)[1] === "Done.");
    assert.deepEqual(drafts, { [card.toolCallId]: { edits: { text: "mine" } } });
  });

  it("never brings a deleted chat back", async (t) => {
    const tab = await openTab(t);
    await tab.do("send", "One");
    await fetch(`${api}/${tab.id}`, { method: "DELETE", headers: tab.headers });
    await tab.until(({ phase }) => phase === "closed");
    await tab.session.send("Two");
    assert.deepEqual([tab.posts.length, tab.state.unsent.length], [1, 1]);
    assert.equal(tab.state.problems[0].text, "This chat has been deleted.");
  });

  it("slows down, and reports nothing, behind a proxy that ends each waiting load", async (t) => {
    const tab = await openTab(t);
    const times = [];
    tab.network = (url, init) => {
      if (!init.headers.has("prefer")) return fetch(url, init);
      times.push(Date.now());
      return line(504, "Timed out.");
    };
    await tab.do("send", "One");
    const problems = [];
    tab.session.subscribe(() => problems.push(...tab.state.problems));
    await tab.until(() => times.length === 5);
    assert.ok(times[4] - times[3] > 250);
    assert.deepEqual(problems, []);
  });
});
