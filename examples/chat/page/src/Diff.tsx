import type { ManifestDiff } from "agentstream-client";
import type { Preview } from "./types";

// Without the selector that follows many an emoji.
const INVISIBLE = /(?![\n\t\ufe0f])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
const LINE_KINDS: Record<string, string> = { "+": "added", "-": "removed", " ": "kept" };

export function Diff({ diff, full }: { diff: ManifestDiff; full?: Preview["fullTexts"][string] }) {
  const lines = diff.diff.replace(/\n$/, "").split("\n");
  // The caption says what the lines before the first hunk do.
  const hunks = lines.slice(Math.max(0, lines.findIndex((line) => line.startsWith("@@"))));
  return (
    <figure>
      <figcaption>
        <code>{diff.target}</code>
        {diff.truncated && <strong>Cut short: the full texts are below</strong>}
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
      {full && <FullText label="The whole old text" text={full.before} />}
      {full && <FullText label="The whole new text" text={full.after} />}
    </figure>
  );
}

/** Invisible characters could hide or reorder words, so they are spelled out, as in a diff. */
export const spelledOut = (text: string) =>
  text.replace(INVISIBLE, (character) => {
    return `<U+${character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}>`;
  });

function FullText({ label, text }: { label: string; text: string }) {
  return (
    <details>
      <summary>{label}</summary>
      <pre>{spelledOut(text)}</pre>
    </details>
  );
}
