import type { Place, ToolPart } from "./types";

type Props = { part: ToolPart; place: Place; onAnswer: (answer: unknown) => void };
type Input = { question: string; choices?: string[]; confirm?: true };

/** What `run.ask` and `run.confirm` show. */
export function Question({ part, place, onAnswer }: Props) {
  const { question, choices = [], confirm } = (part.input ?? {}) as Input;
  const asking = part.state === "input-available" && place === "open";
  const options = confirm ? [true, false] : choices;
  const label = (value: unknown) => (confirm ? (value ? "Yes" : "No") : String(value));
  return (
    <section className={`card approval ${asking ? "asking" : ""}`} aria-label="Question">
      <header>
        <h2>{question}</h2>
        <span className="badge">
          {part.state === "output-available" ? label(part.output) : "Not answered"}
        </span>
      </header>
      {asking && (
        <form action={(form) => onAnswer(form.get("answer"))}>
          {options.map((option) => (
            <button key={label(option)} type="button" onClick={() => onAnswer(option)}>
              {label(option)}
            </button>
          ))}
          {options.length === 0 && (
            <>
              <input name="answer" aria-label="Your answer" required />
              <button className="primary">Answer</button>
            </>
          )}
        </form>
      )}
    </section>
  );
}
