import { useFileUrl } from "agentstream-client/react";
import type { FileUIPart } from "ai";
import { Icon } from "./Icon";
import type { Chat, Message } from "./types";

type Props = { message: Message; chat: Chat };

export const textOf = ({ parts }: Message) =>
  parts.map((part) => (part.type === "text" ? part.text : "")).join("");

/** The person's message. While it has a draft, it is being edited. */
export function Asked({ message, chat }: Props) {
  const draft = chat.drafts[message.id];
  if (!draft) return <Bubble {...{ message, chat }} />;
  const text = draft.text ?? "";
  const canSend = chat.phase === "idle";
  return (
    <div className="composer">
      <textarea
        autoFocus
        aria-label="New wording"
        value={text}
        onChange={(event) => chat.setDraft(message.id, { text: event.target.value })}
      />
      <button onClick={() => chat.setDraft(message.id, null)}>Cancel</button>
      <button
        className="primary"
        aria-disabled={!canSend}
        onClick={() => canSend && chat.edit(message.id, text)}
      >
        Ask again
      </button>
    </div>
  );
}

export function Unsent({ message, chat }: Props) {
  return (
    <div className="message user unsent">
      <Bubble {...{ message, chat }} />
      <div className="actions">
        <small>Not sent</small>
        <button onClick={() => chat.resend(message.id)}>Send again</button>
        <button onClick={() => chat.discard(message.id)}>Discard</button>
      </div>
    </div>
  );
}

function Bubble({ message, chat }: Props) {
  return (
    <article className="question" aria-label="You">
      {message.parts.map(
        (part, key) => part.type === "file" && <Attachment key={key} {...{ part, chat }} />,
      )}
      {textOf(message)}
    </article>
  );
}

function Attachment({ part, chat }: { part: FileUIPart; chat: Chat }) {
  const { url, error } = useFileUrl(chat, part.url);
  const name = part.filename ?? "file";
  const isPicture = url && /^image\/(png|jpeg|gif|webp|avif)$/.test(part.mediaType);
  return (
    <a className="attachment" href={url} download={name}>
      {isPicture ? <img src={url} alt="" /> : <Icon name="file" />}
      {name} {error && <small>{error}</small>}
    </a>
  );
}
