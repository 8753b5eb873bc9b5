import { generateId } from "ai";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import { Inbox } from "./Inbox";
import "./style.css";

function page() {
  const query = new URLSearchParams(location.search);
  if (query.has("inbox")) return <Inbox />;
  // The id lives in the address, so that a reload opens the same chat.
  const id = query.get("chat") || generateId();
  history.replaceState(null, "", `?chat=${encodeURIComponent(id)}`);
  return <App id={id} />;
}

/** By the second click of a double click, another button may be under the pointer. */
function ignoreSecondClick(event: MouseEvent) {
  if (event.detail < 2) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreSecondClick, { capture: true });
createRoot(document.getElementById("root")!).render(<StrictMode>{page()}</StrictMode>);
