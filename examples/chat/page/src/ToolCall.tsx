import type { SubagentData } from "agentstream-client";
import { getToolName, isToolUIPart } from "ai";
import { Icon } from "./Icon";
import type { Part, Place, ToolPart } from "./types";

type Props = { part: ToolPart; place: Place; subagents: SubagentData[] };

export const isOutcomeUnknown = (part: ToolPart) => part.errorText?.includes("outcome is unknown");

export function ToolCall({ part, place, subagents }: Props) {
  const status = statusOf(part, place);
  const progress = (part.output as { progress?: number } | null)?.progress;
  const inner = subagents.filter(({ toolCallId }) => toolCallId === part.toolCallId);
  return (
    <div>
      <details className="call">
        <summary>
          <Icon name={status} /> <code>{getToolName(part)}</code> {part.title}
          <span className="hidden">, {status}</span>
          {status === "running" && progress !== undefined && <progress value={progress} />}
        </summary>
        <pre>{JSON.stringify({ input: part.input, output: part.output }, null, 2)}</pre>
      </details>
      {inner.length > 0 && (
        <section className="subagent" aria-label="Sub-agent">
          <small>{inner[0].name}</small>
          {inner.map((data, key) => {
            const part = data.part as Part;
            if (isToolUIPart(part)) return <ToolCall key={key} {...{ part, place, subagents }} />;
            // Long text comes in several parts, which join without a gap.
            return part.type === "text" && <span key={key}>{part.text}</span>;
          })}
        </section>
      )}
      {part.state === "output-error" && <ToolError text={part.errorText} />}
    </div>
  );
}

function statusOf(part: ToolPart, place: Place) {
  if (part.state === "output-error") return isOutcomeUnknown(part) ? "unfinished" : "failed";
  if (part.state === "output-available" && !part.preliminary) return "done";
  return place === "running" ? "running" : "unfinished";
}

export function ToolError({ text }: { text: string }) {
  const { success: _, error, ...fields } = parse(text);
  return (
    <div className="refusal" role="group" aria-label="Tool error">
      <strong>{String(error)}</strong>
      <dl>
        {Object.entries(fields).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{typeof value === "string" ? value : JSON.stringify(value, null, 1)}</dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

/** A `ToolError` is JSON. Other failures, such as a call that was stopped, are a plain line. */
function parse(text: string): Record<string, unknown> {
  try {
    return { error: text, ...JSON.parse(text) };
  } catch {
    return { error: text };
  }
}
