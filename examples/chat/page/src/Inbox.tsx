import type { Decision, Draft } from "agentstream-client";
import { useEffect, useState } from "react";
import { ApprovalCard } from "./ApprovalCard";
import { Failure } from "./Failure";
import type { Preview, ToolPart } from "./types";
import { json, useJson } from "./useJson";

/** One item of `backend.pending()`. */
type Pending = {
  chatId: string;
  approvalId: string;
  toolName: string;
  input: { description?: string };
  manifest: Preview | null;
  editable: string[];
  askedAt: string;
};

const DRAFTS = "inbox-drafts";
const MS_BETWEEN_LOADS = 5000;

/** A card whose diff has changed comes back under a new id, and must still be known. */
const keyOf = ({ chatId, toolName, input }: Pending) => JSON.stringify([chatId, toolName, input]);

export function Inbox() {
  const [loads, setLoads] = useState(0);
  const [sending, setSending] = useState<string[]>([]);
  const [refusal, setRefusal] = useState("");
  const [drafts, setDrafts] = useState<Record<string, Draft | undefined>>(() =>
    JSON.parse(sessionStorage.getItem(DRAFTS) ?? "{}"),
  );
  useEffect(() => sessionStorage.setItem(DRAFTS, JSON.stringify(drafts)), [drafts]);
  const { value, error } = useJson<{ approvals: Pending[] }>("/api/inbox", loads);
  const load = () => setLoads((count) => count + 1);
  useEffect(() => {
    const loadIfShown = () => void (document.visibilityState === "hidden" || load());
    const timer = setInterval(loadIfShown, MS_BETWEEN_LOADS);
    document.addEventListener("visibilitychange", loadIfShown);
    return () => {
      clearInterval(timer);
      document.removeEventListener("visibilitychange", loadIfShown);
    };
  }, []);

  async function decide(card: Pending, decision: Decision) {
    setRefusal("");
    setSending((ids) => [...ids, decision.id]);
    try {
      const { approvals } = await json("/api/inbox", { chatId: card.chatId, ...decision });
      const asksAgain = approvals.map(keyOf).includes(keyOf(card));
      if (!asksAgain) setDrafts((all) => ({ ...all, [keyOf(card)]: undefined }));
    } catch (error) {
      setRefusal((error as Error).message);
      setSending((ids) => ids.filter((id) => id !== decision.id));
    }
    load();
  }

  return (
    <main className="thread inbox">
      <header>
        <h1>Inbox</h1>
        <a className="button" href="/">
          New chat
        </a>
      </header>
      {(refusal || error) && <Failure text={refusal || error!} />}
      {value?.approvals.length === 0 && <p>Nothing waits for your approval.</p>}
      {value?.approvals.map((card) => {
        const key = keyOf(card);
        return (
          <div key={card.approvalId} className="answer">
            <a href={`?chat=${encodeURIComponent(card.chatId)}`}>
              Open the chat <small>asked {new Date(card.askedAt).toLocaleString()}</small>
            </a>
            <ApprovalCard
              part={asPart(card)}
              manifest={card.manifest ?? undefined}
              place={sending.includes(card.approvalId) ? "running" : "open"}
              draft={drafts[key]}
              onDraft={(more) => setDrafts((all) => ({ ...all, [key]: { ...all[key], ...more } }))}
              onDecide={(decision) => decide(card, decision)}
            />
          </div>
        );
      })}
    </main>
  );
}

const asPart = ({ approvalId, toolName, input, editable }: Pending): ToolPart => ({
  type: "dynamic-tool",
  state: "approval-requested",
  toolName,
  toolCallId: approvalId,
  title: input.description,
  input,
  approval: { id: approvalId },
  callProviderMetadata: { agentstream: { editable } },
});
