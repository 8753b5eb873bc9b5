import { getToolName } from "ai";
import { useRef, useState } from "react";
import { Diff } from "./Diff";
import { Icon } from "./Icon";
import { isOutcomeUnknown, ToolError } from "./ToolCall";
import type { Place, Preview, ToolPart } from "./types";
import type { Decision } from "./useAgentChat";

type Props = { part: ToolPart; manifest?: Preview; place: Place; onDecide: (d: Decision) => void };

export function ApprovalCard({ part, manifest, place, onDecide }: Props) {
  const card = useRef<HTMLElement>(null);
  const [reason, setReason] = useState("");
  const [edits, setEdits] = useState<Record<string, string>>({});
  const [readDigest, setReadDigest] = useState(manifest?.digest);
  const [tone, status] = statusOf(part, place);
  const asking = tone === "asking";
  const hasChanged = manifest?.digest !== readDigest;
  const input = (part.input ?? {}) as Record<string, string>;
  const editable = (part.callProviderMetadata?.agentstream?.editable ?? []) as string[];
  // Once the server has the answer, the input is the one that ran.
  const isEdited = asking || (part.state === "approval-responded" && part.approval.approved);
  const values = isEdited ? { ...input, ...edits } : input;

  function decide(approved: boolean) {
    const details = approved ? { edits } : { reason: reason.trim() || undefined };
    onDecide({ id: part.approval!.id, approved, ...details });
    card.current?.focus({ preventScroll: true }); // The button that had the focus goes away.
  }

  return (
    <section ref={card} tabIndex={-1} className={`card approval ${tone}`} aria-label="Approval">
      <header>
        <div>
          <h2>{part.title ?? "Change the configuration"}</h2>
          <small>
            <code>{getToolName(part)}</code> on {manifest?.diffs[0]?.baseRevision ?? input.field}
          </small>
        </div>
        <span className="badge">{status}</span>
      </header>
      {asking && hasChanged && (
        <p className="changed" role="alert">
          This changed after you saw it, so nothing was committed. Read it again.
        </p>
      )}
      {manifest && manifest.files.length > 0 && (
        <ul aria-label="Files">
          {manifest.files.map((file) => (
            <li key={file.path}>
              <Icon name="file" /> <code>{file.path}</code>
              <small>{file.bytes.toLocaleString()} bytes</small>
            </li>
          ))}
        </ul>
      )}
      {manifest?.diffs.map((diff) => (
        <Diff key={diff.target} diff={diff} full={manifest.fullTexts[diff.target]} />
      ))}
      {editable.map((name) => (
        <label key={name}>
          <small>{name}</small>
          <textarea
            readOnly={!asking}
            value={values[name]}
            onChange={(event) => setEdits({ ...edits, [name]: event.target.value })}
          />
        </label>
      ))}
      {part.state === "output-error" && status !== "Denied" && <ToolError text={part.errorText} />}
      {part.approval?.reason && <p>Your reason: {part.approval.reason}</p>}
      {asking && hasChanged && (
        <div>
          <button onClick={() => setReadDigest(manifest?.digest)}>I have read it</button>
        </div>
      )}
      {asking && (
        <form onSubmit={(event) => (event.preventDefault(), decide(false))}>
          <fieldset disabled={hasChanged}>
            <input
              aria-label="Reason for denying"
              placeholder="Reason, if you deny"
              value={reason}
              onChange={(event) => setReason(event.target.value)}
            />
            <button>Deny</button>
            <button type="button" className="primary" onClick={() => decide(true)}>
              Approve
            </button>
          </fieldset>
        </form>
      )}
    </section>
  );
}

/** Only the server's word is shown as an outcome. A click is not one. */
function statusOf(part: ToolPart, place: Place): [tone: string, text: string] {
  if (part.state === "output-available") return ["good", "Committed"];
  const hasEnded = part.state.startsWith("output-");
  if (hasEnded && part.approval?.approved === false) return ["bad", "Denied"];
  if (hasEnded) return ["bad", isOutcomeUnknown(part) ? "Outcome unknown" : "Failed"];
  if (place === "passed") return ["", "Did not run"];
  if (place === "running") return ["", "Waiting for the server"];
  if (part.state === "approval-requested") return ["asking", "Needs your approval"];
  return ["", "Not sent yet"];
}
