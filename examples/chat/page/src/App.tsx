import { type MouseEvent, useLayoutEffect, useRef, useState } from "react";
import { Answer } from "./Answer";
import { ChatList } from "./ChatList";
import { Composer } from "./Composer";
import { Failure } from "./Failure";
import { Icon } from "./Icon";
import type { Message } from "./types";
import { useAgentChat } from "./useAgentChat";
import { useJson } from "./useJson";

type Config = { revisionId: string; fields: Record<string, string | string[]>; model: string };

const SUGGESTIONS = [
  { label: "Import files", text: "Import the support prompts from your workspace." },
  { label: "Edit first", text: "Draft a greeting that I can reword." },
  { label: "Two cards", text: "Draft both a greeting and instructions that I can reword." },
  { label: "Question", text: "Ask me which tone to take." },
  { label: "Parallel tools", text: "Proofread your three fields at once." },
  { label: "Sub-agent", text: "Get a second opinion on prompts/instructions.md." },
  { label: "Long answer", text: "Review your configuration, step by step." },
  { label: "Stale revision", text: "Shorten your greeting, with rev-6 as the base." },
  { label: "Forbidden write", text: "Raise your monthly budget to $5,000." },
  { label: "Platform tool", text: "Add commit_revision to your tool list." },
  { label: "Rate limit", text: "What happens at a rate limit?", scriptedOnly: true },
  { label: "No credits", text: "What if my credits run out?", scriptedOnly: true },
];

export function App({ id }: { id: string }) {
  const [notice, setNotice] = useState("");
  const chat = useAgentChat<Message>({
    id,
    // A notice is transient: it comes here, and never into a message.
    onData: (part) => part.type === "data-agent-notice" && setNotice(part.data.text),
  });
  const { phase, messages, unsent, outage, refusal, failedStop } = chat;
  const busy = phase !== "idle";
  const version = `${phase} ${messages.length} ${!outage}`;
  const config = useJson<Config>(`/api/config/${encodeURIComponent(id)}`, version);
  const model = config.value?.model;
  const isNew = !busy && !outage && !unsent && messages.length === 0;
  const activity = outage ? "Reconnecting…" : phase === "loading" ? "Loading…" : "Working…";

  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    setNotice("");
    // The scroller's origin is at the bottom. A tall card is read from its top.
    const card = scroller.current!.querySelector(".asking");
    if (card) card.scrollIntoView();
    else if (busy) scroller.current!.scrollTo(0, 0);
  }, [busy]);

  return (
    <div className="app" onClickCapture={ignoreSecondClick}>
      <header>
        <strong>agentstream</strong>
        {model && <span className="badge">{model} model</span>}
        <button popoverTarget="chats">Chats</button>
        <button popoverTarget="config">Config</button>
      </header>
      <ChatList openId={id} version={version} />
      <ConfigPanel {...config} />
      <main>
        <div className="scroller" ref={scroller}>
          <div className="thread" role="log" aria-label="Conversation" aria-busy={busy}>
            <div className={isNew ? "welcome" : "hidden"}>
              <h1>An agent that edits its own configuration</h1>
              <p>It proposes a change. You see the files and the diff, and you decide.</p>
            </div>
            {(unsent ? [...messages.filter((m) => m.id !== unsent.id), unsent] : messages).map(
              (message) =>
                message.role === "user" ? (
                  <article key={message.id} className="question" aria-label="You">
                    {message.parts.map((part) => (part.type === "text" ? part.text : ""))}
                  </article>
                ) : (
                  <Answer key={message.id} message={message} chat={chat} />
                ),
            )}
          </div>
        </div>
        <footer>
          {refusal && <Failure text={refusal.text} onRetry={busy ? undefined : refusal.retry} />}
          {failedStop && <Failure text={failedStop.text} />}
          {outage && <Failure text={outage.text} onRetry={outage.retry} />}
          <div className="activity">
            <p role="status">
              {busy && <Icon name="running" />}
              {busy && ((!outage && notice) || activity)}
            </p>
            {/* Stop never takes the place of Send, so no click can hit the wrong one. */}
            {phase === "answering" && <button onClick={chat.stop}>Stop</button>}
          </div>
          <div className="chips" role="group" aria-label="Suggestions">
            {SUGGESTIONS.filter((s) => model === "scripted" || !s.scriptedOnly).map((s) => (
              <button key={s.label} aria-disabled={busy} onClick={() => chat.send(s.text)}>
                {s.label}
              </button>
            ))}
          </div>
          <Composer onSend={busy ? undefined : chat.send} />
        </footer>
      </main>
    </div>
  );
}

/** By the second click of a double click, another button may be under the pointer. */
function ignoreSecondClick(event: MouseEvent) {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

function ConfigPanel({ value, error }: { value?: Config; error?: string }) {
  return (
    <aside id="config" popover="auto" aria-label="Configuration">
      <h2>Configuration {value && <span className="badge">{value.revisionId}</span>}</h2>
      {error && <small>This may be out of date. {error}</small>}
      <dl>
        {Object.entries(value?.fields ?? {}).map(([name, field]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{[field].flat().join(", ")}</dd>
          </div>
        ))}
      </dl>
    </aside>
  );
}
