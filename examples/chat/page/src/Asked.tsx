import { useFileUrl } from "agentstream-client/react";
import type { FileUIPart } from "ai";
import { Icon } from "./Icon";
import type { Chat, Message } from "./types";

type Props = { message: Message; chat: Chat };

export const textOf = ({ parts }: Message) =>
  parts.map((part) => (part.type === "text" ? part.text : "")).join("");

/** The person's message. While it has a draft, it is being edited. */
export function Asked({ message, chat }: Props) {
  if (!chat.drafts[message.id]) return <Bubble {...{ message, chat }} />;
  const onSend = (text: string) => chat.edit(message.id, text);
  return <Editor id={message.id} action="Ask again" {...{ chat, onSend }} />;
}

/** Open edits whose question has left the page, as when another tab has edited it too. */
export function StrandedEdits({ chat }: { chat: Chat }) {
  if (chat.phase === "loading" && chat.messages.length === 0) return null;
  const isShown = (id: string) => chat.messages.some((message) => message.id === id);
  const ids = Object.keys(chat.drafts).filter((id) => chat.drafts[id].isOpen && !isShown(id));
  return ids.map((id) => {
    const onSend = (text: string) => (chat.send(text), chat.setDraft(id, null));
    return (
      <div key={id} className="message user">
        <small role="alert">The question that you were editing is now in another version.</small>
        <Editor action="Send as a new message" {...{ id, chat, onSend }} />
      </div>
    );
  });
}

type EditorProps = { id: string; chat: Chat; action: string; onSend: (text: string) => void };

function Editor({ id, chat, action, onSend }: EditorProps) {
  const text = chat.drafts[id]?.text ?? "";
  const canSend = chat.phase === "idle";
  return (
    <div className="composer">
      <textarea
        autoFocus
        aria-label="New wording"
        value={text}
        onChange={(event) => chat.setDraft(id, { text: event.target.value })}
      />
      <button onClick={() => chat.setDraft(id, null)}>Cancel</button>
      <button className="primary" aria-disabled={!canSend} onClick={() => canSend && onSend(text)}>
        {action}
      </button>
    </div>
  );
}

export function Unsent({ message, chat }: Props) {
  const [status, action] = chat.unsentEdits.includes(message.id)
    ? ["Edit not sent. It takes the chat back to the question that you edited.", "Send the edit"]
    : ["Not sent", "Send again"];
  return (
    <div className="message user unsent">
      <Bubble {...{ message, chat }} />
      <div className="actions">
        <small>{status}</small>
        <button onClick={() => chat.resend(message.id)}>{action}</button>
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
