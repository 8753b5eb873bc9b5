/** Files on their way into a message, and back out of the server. */
import type { FileUIPart } from "ai";

const STORED = /^\/(?!\/).*(\/files\/[0-9a-f]{64})$/;
const CANNOT_RUN = /^(image\/(png|jpeg|gif|webp|avif)|(audio|video)\/[\w.-]+|text\/plain)(;|$)/;
const BYTES_PER_PIECE = 8192;

export async function toPart(file: File | FileUIPart): Promise<FileUIPart> {
  if ("url" in file) return file;
  const bytes = new Uint8Array(await file.arrayBuffer());
  let binary = "";
  for (let start = 0; start < bytes.length; start += BYTES_PER_PIECE) {
    binary += String.fromCharCode(...bytes.subarray(start, start + BYTES_PER_PIECE));
  }
  const mediaType = file.type || "application/octet-stream";
  const url = `data:${mediaType};base64,${btoa(binary)}`;
  return { type: "file", mediaType, filename: file.name, url };
}

/** What follows the chat's own address, if this is the address of a stored file. */
export const storedPath = (url: string) => STORED.exec(url)?.[1];

/** A `blob:` URL has the page's origin and no headers, so HTML or SVG would run as the site. */
export const defused = (blob: Blob) =>
  CANNOT_RUN.test(blob.type) ? blob : new Blob([blob], { type: "application/octet-stream" });
