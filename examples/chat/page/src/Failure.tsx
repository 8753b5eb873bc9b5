type Props = { text: string; code?: string; onRetry?: () => void };

const OUT_OF_CREDITS = ["starter_credits_exhausted", "starter_credits_program_paused"];

/** The text is for the person. What else the page offers depends on the code alone. */
export function Failure({ text, code, onRetry }: Props) {
  return (
    <div className="failure" role="alert">
      <div>
        <strong>{text}</strong>
        {code && <code>{code}</code>}
      </div>
      {onRetry && <button onClick={onRetry}>Retry</button>}
      {code && OUT_OF_CREDITS.includes(code) && (
        <details>
          <summary className="button primary">Add your own key</summary>
          <p>Start the server again with the URL and key of any OpenAI-compatible provider:</p>
          <pre>OPENAI_BASE_URL=https://api.openai.com/v1 OPENAI_API_KEY=… make chat</pre>
        </details>
      )}
    </div>
  );
}
