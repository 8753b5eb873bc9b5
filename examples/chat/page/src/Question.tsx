import type { Draft } from "agentstream-client";
import type { Place, ToolPart } from "./types";
import { Unused } from "./Unused";

type Props = {
  part: ToolPart;
  place: Place;
  draft?: Draft;
  onDraft: (fields: Draft | null) => void;
  onAnswer: (answer: unknown) => void;
};
type Input = { question: string; choices?: string[]; confirm?: true };

/** What `run.ask` and `run.confirm` show. */
export function Question({ part, place, draft, onDraft, onAnswer }: Props) {
  const { question, choices = [], confirm } = (part.input ?? {}) as Input;
  const asking = part.state === "input-available" && place === "open";
  const options = confirm ? [true, false] : choices;
  const label = (value: unknown) => (confirm ? (value ? "Yes" : "No") : String(value));
  return (
    <section
      tabIndex={-1}
      className={`card approval ${asking ? "asking" : ""}`}
      aria-label="Question"
    >
      <header>
        <h2>{question}</h2>
        <span className="badge">
          {part.state === "output-available" ? label(part.output) : "Not answered"}
        </span>
      </header>
      <Unused {...{ part, place, draft }} onDiscard={() => onDraft(null)} />
      {asking && (
        <form onSubmit={(event) => (event.preventDefault(), onAnswer(draft?.text))}>
          {options.map((option) => (
            <button key={label(option)} type="button" onClick={() => onAnswer(option)}>
              {label(option)}
            </button>
          ))}
          {options.length === 0 && (
            <>
              <input
                aria-label="Your answer"
                required
                value={draft?.text ?? ""}
                onChange={(event) => onDraft({ text: event.target.value })}
              />
              <button className="primary">Answer</button>
            </>
          )}
        </form>
      )}
    </section>
  );
}
