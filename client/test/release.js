// Makes `ai` mean the release that AI_RELEASE names, of those in the Python tests' folder.
import { register } from "node:module";
import { isMainThread } from "node:worker_threads";

const parentURL = new URL("../../tests/client/", import.meta.url).href;

export const resolve = (specifier, context, next) =>
  specifier === "ai"
    ? next(process.env.AI_RELEASE, { ...context, parentURL })
    : next(specifier, context);

if (isMainThread) register(import.meta.url);
