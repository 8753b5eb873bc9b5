// One process, so that `ai` is loaded once. tests/npm_client starts it, with its server.
import "./session.js";
import "./mishaps.js";
import "./react.js";
