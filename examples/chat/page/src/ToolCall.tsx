import { type DynamicToolUIPart, getToolName, type ToolUIPart } from "ai";
import { Icon } from "./Icon";

export type ToolPart = ToolUIPart | DynamicToolUIPart;

export function ToolCall({ part }: { part: ToolPart }) {
  const failed = part.state === "output-error";
  const status = failed ? "failed" : part.state === "output-available" ? "done" : "running";
  return (
    <div>
      <details className="call">
        <summary>
          <Icon name={status} /> <code>{getToolName(part)}</code> {part.title}
          <span className="hidden">, {status}</span>
        </summary>
        <pre>{JSON.stringify({ input: part.input, output: part.output }, null, 2)}</pre>
      </details>
      {failed && <ToolError text={part.errorText} />}
    </div>
  );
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
