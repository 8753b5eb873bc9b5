import type { Manifest, ManifestDiff } from "agentstream";
import { type ChatAddToolApproveResponseFunction, getToolName } from "ai";
import { useRef, useState } from "react";
import { Icon } from "./Icon";
import { ToolError, type ToolPart } from "./ToolCall";

type Props = { part: ToolPart; manifest: Manifest; onDecide?: ChatAddToolApproveResponseFunction };

const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", " ": "kept" };

export function ApprovalCard({ part, manifest, onDecide }: Props) {
  const card = useRef<HTMLElement>(null);
  const [reason, setReason] = useState("");
  const asking = part.state === "approval-requested" && onDecide;
  const [tone, status] = asking ? ["asking", "Needs your approval"] : statusOf(part);

  function decide(approved: boolean) {
    const denial = approved ? {} : { reason: reason.trim() || undefined };
    onDecide?.({ id: part.approval!.id, approved, ...denial });
    card.current?.focus({ preventScroll: true }); // The button that had the focus goes away.
  }

  return (
    <section ref={card} tabIndex={-1} className={`card approval ${tone}`} aria-label="Approval">
      <header>
        <div>
          <h2>{part.title ?? "Change the configuration"}</h2>
          <small>
            <code>{getToolName(part)}</code> on {manifest.diffs[0]?.baseRevision}
          </small>
        </div>
        <span className="badge">{status}</span>
      </header>
      {manifest.files.length > 0 && (
        <ul aria-label="Files">
          {manifest.files.map((file) => (
            <li key={file.path}>
              <Icon name="file" /> <code>{file.path}</code>
              <small>{file.bytes.toLocaleString()} bytes</small>
            </li>
          ))}
        </ul>
      )}
      {manifest.diffs.map((diff) => (
        <Diff key={diff.target} diff={diff} />
      ))}
      {part.state === "output-error" && <ToolError text={part.errorText} />}
      {part.approval?.reason && <p>Your reason: {part.approval.reason}</p>}
      {asking && (
        <form onSubmit={(event) => (event.preventDefault(), decide(false))}>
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
        </form>
      )}
    </section>
  );
}

function statusOf(part: ToolPart): [tone: string, text: string] {
  if (part.approval?.approved === false) return ["bad", "Denied"];
  if (part.state === "output-error") return ["bad", "Failed"];
  if (part.state === "output-available") return ["good", "Committed"];
  return ["", part.approval?.approved ? "Approved" : "Not answered"];
}

function Diff({ diff }: { diff: ManifestDiff }) {
  const lines = diff.diff.replace(/\n$/, "").split("\n");
  // The caption says what the lines before the first hunk do.
  const hunks = lines.slice(Math.max(0, lines.findIndex((line) => line.startsWith("@@"))));
  return (
    <figure>
      <figcaption>
        <code>{diff.target}</code>
        {diff.truncated && <strong>Not shown in full</strong>}
        <ins>+{diff.addedLines}</ins> <del>−{diff.removedLines}</del>
      </figcaption>
      <pre>
        {hunks.map((line, index) => (
          <span key={index} className={LINE_KINDS[line[0]] ?? "remark"}>
            <span>{line[0]}</span>
            {line.slice(1)}
          </span>
        ))}
      </pre>
    </figure>
  );
}
