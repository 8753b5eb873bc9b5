import type { AgentErrorData } from "agentstream";

type Props = Partial<AgentErrorData> & { retryable: boolean; onRetry?: () => void };

/** The text is for the person. What the page offers depends on the code alone. */
export function Failure({ code, errorText, retryable, onRetry }: Props) {
  const retry = onRetry && <button onClick={onRetry}>Retry</button>;

  function remedy() {
    switch (code) {
      case "starter_credits_exhausted":
      case "starter_credits_program_paused":
        return (
          <details>
            <summary className="button primary">Add your own key</summary>
            <p>Start the server again with the URL and key of any OpenAI-compatible provider:</p>
            <pre>OPENAI_BASE_URL=https://api.openai.com/v1 OPENAI_API_KEY=… make chat</pre>
          </details>
        );
      case "rate_limited":
        return retry;
      default:
        return retryable && retry;
    }
  }

  return (
    <div className="failure" role="alert">
      <div>
        <strong>{errorText}</strong>
        {code && <code>{code}</code>}
      </div>
      {remedy()}
    </div>
  );
}
