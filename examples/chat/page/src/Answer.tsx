import type { AgentTaskData } from "agentstream";
import { getToolName, isToolUIPart } from "ai";
import type { Message } from "./api";
import { ApprovalCard } from "./ApprovalCard";
import { Failure } from "./Failure";
import { Icon } from "./Icon";
import { ToolCall } from "./ToolCall";
import type { AgentChat } from "./useAgentChat";

export function Answer({ message, chat }: { message: Message; chat: AgentChat }) {
  const { parts, metadata } = message;
  const isLast = message === chat.messages.at(-1);
  const isOpen = isLast && !chat.busy;
  const tasks = parts.filter((part) => part.type === "data-agent-task");
  const manifests = parts.filter((part) => part.type === "data-approval-manifest");

  function show(part: Message["parts"][number], key: number) {
    if (isToolUIPart(part)) {
      const manifest = manifests.find((m) => m.data.toolCallId === part.toolCallId)?.data.manifest;
      const onDecide = isOpen ? chat.decide : undefined;
      if (manifest) return <ApprovalCard key={key} {...{ part, manifest, onDecide }} />;
      const isInTaskList = getToolName(part) === "update_tasks" && part.state !== "output-error";
      return isInTaskList ? null : <ToolCall key={key} part={part} />;
    }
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
        return <Tasks key={key} tasks={tasks.map((t) => t.data)} live={isLast && chat.busy} />;
      case "data-agent-error": {
        // A retry that continued this message has put its own parts after the old error.
        if (part !== parts.at(-1) || !metadata?.error) return null;
        const onRetry = isOpen ? chat.retry : undefined;
        return <Failure key={key} {...part.data} {...metadata.error} onRetry={onRetry} />;
      }
    }
  }

  return (
    <article className="answer" aria-label="Agent">
      {parts.map(show)}
      {metadata?.cancelled && <small className="usage">Stopped.</small>}
      {metadata?.usage && (
        <small className="usage">
          {metadata.usage.input?.toLocaleString()} tokens in ·{" "}
          {metadata.usage.output?.toLocaleString()} out
        </small>
      )}
    </article>
  );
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
