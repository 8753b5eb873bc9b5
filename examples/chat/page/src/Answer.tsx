import type { AgentTaskData, Draft } from "agentstream-client";
import { getToolName, isToolUIPart } from "ai";
import { ApprovalCard } from "./ApprovalCard";
import { Failure } from "./Failure";
import { Icon } from "./Icon";
import { Question } from "./Question";
import { ToolCall } from "./ToolCall";
import type { Chat, Message, Part, Place, ToolPart } from "./types";

/** The task list and the question show these calls. */
const SHOWN_OTHERWISE = ["update_tasks", "ask_person"];
const INCOMPLETE: Record<string, string> = {
  length: "This answer was cut off at the model's length limit.",
  "content-filter": "The provider's content filter ended this answer.",
  other: "The model stopped before this answer was finished.",
};

export function Answer({ message, chat }: { message: Message; chat: Chat }) {
  const { parts, metadata } = message;
  const place = placeOf(message, chat);
  const usage = metadata?.totalUsage ?? metadata?.usage;
  const tasks = parts.filter((part) => part.type === "data-agent-task");
  const manifests = parts.filter((part) => part.type === "data-approval-manifest");
  const subagents = parts.filter((part) => part.type === "data-subagent").map(({ data }) => data);
  const siblingWaits = parts.some(
    (part) => isToolUIPart(part) && ["approval-requested", "input-available"].includes(part.state),
  );

  function showCall(part: ToolPart) {
    const [key, name] = [part.toolCallId, getToolName(part)];
    const manifest = manifests.find(({ data }) => data.toolCallId === key)?.data.manifest;
    const onDraft = (fields: Draft | null) => chat.setDraft(key, fields);
    const shared = { part, place, draft: chat.drafts[key], onDraft };
    if (manifest || part.approval) {
      const isStored = Boolean(metadata?.approvals?.[key]) && !chat.held.includes(key);
      const card = { ...shared, manifest, isStored, siblingWaits };
      return <ApprovalCard key={key} {...card} onDecide={chat.decide} />;
    }
    if (name === "ask_user") {
      return <Question key={key} {...shared} onAnswer={(answer) => chat.answer(key, answer)} />;
    }
    if (SHOWN_OTHERWISE.includes(name) && part.state !== "output-error") return null;
    return <ToolCall key={key} {...{ part, place, subagents }} />;
  }

  function show(part: Part, key: number) {
    if (isToolUIPart(part)) return showCall(part);
    switch (part.type) {
      case "text":
        return <p key={key}>{part.text}</p>;
      case "reasoning":
        return (
          <details key={key} className="call">
            <summary>Reasoning</summary>
            <pre>{part.text}</pre>
          </details>
        );
      case "data-agent-task":
        if (part !== tasks[0]) return null;
        return <Tasks key={key} tasks={tasks.map((t) => t.data)} live={place === "running"} />;
      case "data-agent-error": {
        // A retry continues this message, so an error may be an old one.
        const isLatest = part === parts.findLast(({ type }) => type === part.type);
        if (!isLatest || !metadata?.error || place === "running") return null;
        const onRetry = place === "open" && metadata.error.retryable ? chat.retry : undefined;
        const { errorText, code } = part.data;
        return <Failure key={key} text={errorText} code={code} onRetry={onRetry} />;
      }
    }
  }

  return (
    <article className="answer" aria-label="Agent">
      {parts.map(show)}
      {metadata?.incomplete && (
        <div className="failure" role="alert">
          <strong>{INCOMPLETE[metadata.incomplete] ?? "This answer ended early."}</strong>
          {place === "open" && metadata.incomplete === "length" && (
            <button onClick={() => chat.send("Go on from where you were cut off.")}>Go on</button>
          )}
        </div>
      )}
      {metadata?.cancelled && <small>Stopped.</small>}
      {usage && (
        <small>
          {usage.input?.toLocaleString()} tokens in · {usage.output?.toLocaleString()} out
        </small>
      )}
    </article>
  );
}

function placeOf(message: Message, { messages, phase }: Chat): Place {
  if (message !== messages.at(-1) || phase === "closed") return "passed";
  return phase === "idle" ? "open" : "running";
}

function Tasks({ tasks, live }: { tasks: AgentTaskData[]; live: boolean }) {
  const done = tasks.filter((task) => task.status === "done").length;
  return (
    <section className="card tasks" aria-label="Tasks">
      <label>
        {done} of {tasks.length} done <progress value={done} max={tasks.length} />
      </label>
      <ul>
        {tasks.map((task) => {
          // A task keeps the last status that the agent gave it, also after its turn has ended.
          const status = task.status === "running" && !live ? "unfinished" : task.status;
          return (
            <li key={task.id}>
              <Icon name={status} /> {task.title} <small>{status}</small>
            </li>
          );
        })}
      </ul>
    </section>
  );
}
