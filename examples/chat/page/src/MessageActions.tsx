import { textOf } from "./Asked";
import { Icon } from "./Icon";
import type { Chat, Message } from "./types";

/** The switch between a message's versions, and the button that makes another. */
export function MessageActions({ message, chat }: { message: Message; chat: Chat }) {
  const { version = "", versions = [] } = chat.details[message.id] ?? {};
  const index = versions.indexOf(version);
  const select = (other?: string) => (other ? () => chat.select(other) : undefined);
  const edit = () => chat.setDraft(message.id, { text: textOf(message), isOpen: true });

  function action(label: string, icon: string, onClick?: () => void) {
    const isOff = !onClick || chat.phase !== "idle";
    return (
      <button
        aria-label={label}
        title={label}
        aria-disabled={isOff}
        onClick={isOff ? undefined : onClick}
      >
        <Icon name={icon} />
      </button>
    );
  }

  return (
    <div className="actions">
      {versions.length > 1 && (
        <>
          {action("Previous version", "previous", select(versions[index - 1]))}
          <small>
            {index + 1} of {versions.length}
          </small>
          {action("Next version", "next", select(versions[index + 1]))}
        </>
      )}
      {message.role === "user" && !chat.drafts[message.id] && action("Edit", "rename", edit)}
      {message.role !== "user" && action("Regenerate", "again", () => chat.regenerate(message.id))}
    </div>
  );
}
