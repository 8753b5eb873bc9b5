import { generateId } from "ai";
import { createRoot } from "react-dom/client";
import { loadChat } from "./api";
import { App } from "./App";
import "./style.css";

// The id lives in the address, so that a reload opens the same chat.
const id = new URLSearchParams(location.search).get("chat") || generateId();
history.replaceState(null, "", `?chat=${encodeURIComponent(id)}`);

const root = createRoot(document.getElementById("root")!);
loadChat(id).then(
  (saved) => root.render(<App id={id} saved={saved} />),
  (error) => root.render(<p role="alert">This chat could not be loaded. {String(error)}</p>),
);
