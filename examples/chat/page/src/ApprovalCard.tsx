import type { Decision, Draft } from "agentstream-client";
import { getToolName } from "ai";
import { useEffect } from "react";
import { Diff, spelledOut } from "./Diff";
import { Icon } from "./Icon";
import { isOutcomeUnknown, ToolError } from "./ToolCall";
import type { Place, Preview, ToolPart } from "./types";
import { Unused } from "./Unused";

type Props = {
  part: ToolPart;
  manifest?: Preview;
  place: Place;
  /** The server has a decision on this card, perhaps from the inbox. */
  isStored?: boolean;
  siblingWaits?: boolean;
  draft?: Draft;
  onDraft: (fields: Draft | null) => void;
  onDecide: (decision: Decision) => void;
};

export function ApprovalCard(props: Props) {
  const { part, manifest, place, isStored, draft = {}, onDraft, onDecide } = props;
  const [tone, status] = statusOf(props);
  const asking = tone === "asking";
  // Which diff the person has read is part of the draft, so a reload does not forget it.
  const { reason = "", edits = {}, readDigest = manifest?.digest } = draft;
  const hasChanged = manifest?.digest !== readDigest;
  useEffect(() => {
    if (asking && readDigest !== draft.readDigest) onDraft({ readDigest });
  });
  const input = (part.input ?? {}) as Record<string, string>;
  const editable = (part.callProviderMetadata?.agentstream?.editable ?? []) as string[];
  // Once the server has the answer, the input is the one that ran.
  const isApproved = part.state === "approval-responded" && part.approval.approved;
  const isEdited = asking || (isApproved && !isStored);
  const valueOf = (name: string) => String((isEdited ? edits[name] : null) ?? input[name] ?? "");

  function decide(approved: boolean) {
    const details = approved ? { edits } : { reason: reason.trim() || undefined };
    onDecide({ id: part.approval!.id, approved, ...details });
  }

  return (
    <section tabIndex={-1} className={`card approval ${tone}`} aria-label="Approval">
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
        <div key={name}>
          <label>
            <small>{name}</small>
            <textarea
              readOnly={!asking}
              value={valueOf(name)}
              onChange={(event) => onDraft({ edits: { ...edits, [name]: event.target.value } })}
            />
          </label>
          <InvisibleCharacters text={valueOf(name)} />
        </div>
      ))}
      {isApproved && isStored && place === "open" && editable.length > 0 && (
        <p>This is the agent's wording. Edits that came with the approval show once it has run.</p>
      )}
      {part.state === "output-error" && status !== "Denied" && <ToolError text={part.errorText} />}
      {part.approval?.reason && <p>Your reason: {part.approval.reason}</p>}
      <Unused {...{ part, place, draft }} onDiscard={() => onDraft(null)} />
      {asking && hasChanged && (
        <div>
          <button onClick={() => onDraft({ readDigest: manifest?.digest })}>I have read it</button>
        </div>
      )}
      {asking && (
        <form onSubmit={(event) => (event.preventDefault(), decide(false))}>
          <fieldset disabled={hasChanged}>
            <input
              aria-label="Reason for denying"
              placeholder="Reason, if you deny"
              value={reason}
              onChange={(event) => onDraft({ reason: event.target.value })}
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

/** A text box hides them, and obeys those that reorder its words. */
function InvisibleCharacters({ text }: { text: string }) {
  const spelled = spelledOut(text);
  if (spelled === text) return null;
  return (
    <div className="refusal">
      <strong>This text holds invisible characters:</strong>
      <pre>{spelled}</pre>
    </div>
  );
}

/** Only the server's word is shown as an outcome. A click is not one. */
function statusOf({ part, place, isStored, siblingWaits }: Props): [tone: string, text: string] {
  if (part.state === "output-available") return ["good", "Committed"];
  const hasEnded = part.state.startsWith("output-");
  if (hasEnded && part.approval?.approved === false) return ["bad", "Denied"];
  if (hasEnded) return ["bad", isOutcomeUnknown(part) ? "Outcome unknown" : "Failed"];
  if (place === "passed") return ["", "Did not run"];
  if (place === "running") return ["", "Waiting for the server"];
  if (part.state === "approval-requested") return ["asking", "Needs your approval"];
  if (!isStored) return ["", "Not sent yet"];
  const decision = part.approval?.approved ? "Approved" : "Denied";
  return ["", siblingWaits ? `${decision}, waits for the other card` : decision];
}
