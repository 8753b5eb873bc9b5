import { useEffect, useRef, useState } from "react";
import { Answer } from "./Answer";
import type { Config, SavedChat } from "./api";
import { Failure } from "./Failure";
import { Icon } from "./Icon";
import { type AgentChat, useAgentChat } from "./useAgentChat";

const SUGGESTIONS = [
  { label: "Import files", text: "Import the support prompts from your workspace." },
  { label: "Long answer", text: "Review your configuration, step by step." },
  { label: "Stale revision", text: "Shorten your greeting, with rev-6 as the base." },
  { label: "Forbidden write", text: "Raise your monthly budget to $5,000." },
  { label: "Platform tool", text: "Add commit_revision to your tool list." },
  { label: "Rate limit", text: "What happens at a rate limit?", scriptedOnly: true },
  { label: "No credits", text: "What if my credits run out?", scriptedOnly: true },
];

export function App({ id, saved }: { id: string; saved: SavedChat }) {
  const chat = useAgentChat(id, saved);
  const last = chat.messages.at(-1);
  const scroller = useRef<HTMLDivElement>(null);
  // Its origin is at the bottom, so this brings a new message into view.
  useEffect(() => void scroller.current?.scrollTo(0, 0), [last?.id]);

  return (
    <div className="app">
      <header>
        <strong>agentstream</strong>
        <span className="badge">{saved.model} model</span>
        <a className="button" href="/">
          New chat
        </a>
      </header>
      <ConfigPanel config={chat.config} />
      <main>
        <div className="scroller" ref={scroller}>
          <div className="thread" role="log" aria-label="Conversation" aria-busy={chat.busy}>
            <div className={last ? "hidden" : "welcome"}>
              <h1>An agent that edits its own configuration</h1>
              <p>It proposes a change. You see the files and the diff, and you decide.</p>
            </div>
            {chat.messages.map((message) =>
              message.role === "user" ? (
                <article key={message.id} className="question" aria-label="You">
                  {message.parts.map((part) => (part.type === "text" ? part.text : ""))}
                </article>
              ) : (
                <Answer key={message.id} message={message} chat={chat} />
              ),
            )}
            {/* The request itself failed, so no part tells of it. */}
            {chat.error && !last?.metadata?.error && (
              <Failure errorText={chat.error.message} retryable onRetry={chat.retry} />
            )}
          </div>
        </div>
        <footer>
          <p className="status" role="status">
            {chat.busy && <Icon name="running" />}
            {chat.notice || (chat.busy && "Working…")}
          </p>
          <div className="chips" role="group" aria-label="Suggestions">
            {SUGGESTIONS.filter((s) => saved.model === "scripted" || !s.scriptedOnly).map((s) => (
              <button
                key={s.label}
                aria-disabled={chat.busy}
                onClick={() => chat.busy || chat.send(s.text)}
              >
                {s.label}
              </button>
            ))}
          </div>
          <Composer chat={chat} />
        </footer>
      </main>
    </div>
  );
}

function Composer({ chat }: { chat: AgentChat }) {
  const [text, setText] = useState("");

  function send() {
    if (chat.busy || !text.trim()) return;
    chat.send(text.trim());
    setText("");
  }

  return (
    <div className="composer">
      <textarea
        aria-label="Message"
        placeholder="Ask the agent to change itself"
        rows={1}
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          send();
        }}
      />
      <button className="primary" onClick={chat.busy ? chat.stop : send}>
        {chat.busy ? "Stop" : "Send"}
      </button>
    </div>
  );
}

function ConfigPanel({ config }: { config: Config }) {
  return (
    <aside aria-label="Configuration">
      <details open={matchMedia("(min-width: 60rem)").matches}>
        <summary>
          Configuration <span className="badge">{config.revisionId}</span>
        </summary>
        <dl>
          {Object.entries(config.fields).map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{[value].flat().join(", ")}</dd>
            </div>
          ))}
        </dl>
      </details>
    </aside>
  );
}
