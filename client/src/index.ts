export type * from "./generated.js";
export { ChatSession } from "./session.js";
export type * from "./types.js";
