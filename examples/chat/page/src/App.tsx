import { useAgentChat } from "agentstream-client/react";
import { useEffect, useState } from "react";
import { Answer } from "./Answer";
import { Asked, StrandedEdits, Unsent } from "./Asked";
import { ChatList } from "./ChatList";
import { Composer } from "./Composer";
import { Failure } from "./Failure";
import { Icon } from "./Icon";
import { MessageActions } from "./MessageActions";
import type { Message } from "./types";
import { useAttention } from "./useAttention";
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
  const { phase, messages, unsent, problems } = chat;
  const busy = phase === "loading" || phase === "answering";
  const outage = problems.some(({ kind }) => kind === "outage");
  const version = `${phase} ${messages.length} ${outage}`;
  const config = useJson<Config>(`/api/config/${encodeURIComponent(id)}`, version);
  const model = config.value?.model;
  const isNew = phase === "idle" && messages.length + unsent.length === 0;
  const activity = phase === "loading" ? "Loading…" : notice || "Working…";
  const { scroller, composer, onFocus } = useAttention(phase === "answering");
  useEffect(() => setNotice(""), [busy]);

  return (
    <div className="app">
      <a className="button skip" href="#message">
        Skip to the message box
      </a>
      <header>
        <strong>agentstream</strong>
        {model && <span className="badge">{model} model</span>}
        <button popoverTarget="chats">Chats</button>
        <button popoverTarget="config">Config</button>
      </header>
      <ChatList openId={id} />
      <ConfigPanel {...config} />
      <main onFocus={onFocus}>
        <div className="scroller" ref={scroller}>
          <div className="thread" role="log" aria-label="Conversation" aria-busy={busy}>
            <div className={isNew ? "welcome" : "hidden"}>
              <h1>An agent that edits its own configuration</h1>
              <p>It proposes a change. You see the files and the diff, and you decide.</p>
            </div>
            {/* By place, so that the focus stays on the switch between versions. */}
            {messages.map((message, place) => (
              <div key={place} className={`message ${message.role}`}>
                {message.role === "user" ? (
                  <Asked {...{ message, chat }} />
                ) : (
                  <Answer key={message.id} {...{ message, chat }} />
                )}
                <MessageActions {...{ message, chat }} />
              </div>
            ))}
            <StrandedEdits chat={chat} />
            {unsent.map((message) => (
              <Unsent key={message.id} {...{ message, chat }} />
            ))}
          </div>
        </div>
        <footer>
          {problems.map(({ kind, text, retry }) => (
            <Failure key={kind} text={text} onRetry={busy && kind !== "outage" ? undefined : retry} />
          ))}
          <div className="activity">
            <p role="status">
              {busy && <Icon name="running" />}
              {busy && (outage ? "Reconnecting…" : activity)}
            </p>
            {/* Stop never takes the place of Send, so no click can hit the wrong one. */}
            {phase === "answering" && <button onClick={chat.stop}>Stop</button>}
          </div>
          <div className="chips" role="group" aria-label="Suggestions">
            {SUGGESTIONS.filter((s) => model === "scripted" || !s.scriptedOnly).map((s) => (
              <button
                key={s.label}
                aria-disabled={phase !== "idle"}
                onClick={() => phase === "idle" && chat.send(s.text)}
              >
                {s.label}
              </button>
            ))}
          </div>
          <Composer ref={composer} chat={chat} />
        </footer>
      </main>
    </div>
  );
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
