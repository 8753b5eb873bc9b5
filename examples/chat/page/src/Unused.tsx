import type { Draft } from "agentstream-client";
import type { Place, ToolPart } from "./types";

type Props = { part: ToolPart; place: Place; draft?: Draft; onDiscard: () => void };

function unusedWords({ part, place, draft: { edits = {}, reason, text } = {} }: Props) {
  if (part.state.startsWith("output-")) {
    const input = (part.input ?? {}) as Record<string, unknown>;
    return Object.keys(edits).flatMap((name) => (edits[name] === input[name] ? [] : edits[name]));
  }
  return place === "passed" ? [...Object.values(edits), reason, text] : [];
}

/** What the person typed for a call that no longer asks, so that they can copy it. */
export function Unused(props: Props) {
  const words = unusedWords(props).filter(Boolean);
  if (words.length === 0) return null;
  return (
    <div className="refusal unused" role="group" aria-label="Not used">
      <strong>You typed this, and it was not used:</strong>
      {words.map((each, key) => (
        <pre key={key}>{String(each)}</pre>
      ))}
      <button onClick={props.onDiscard}>Discard</button>
    </div>
  );
}
