const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
const PATHS: Record<string, string> = {
  done: `${RING}M5.5 8.2l1.8 1.8 3.2-3.7`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  unfinished: `${RING}M5.5 8h5`,
  running: "M8 2a6 6 0 1 1-6 6",
  rename: "M3 13l.6-3 7-7 2.4 2.4-7 7z",
  delete: "M3 4.5h10M6.5 4.5V3h3v1.5M4.5 4.5l.5 8.5h6l.5-8.5",
  previous: "M10 3.5L5.5 8l4.5 4.5",
  next: "M6 3.5L10.5 8 6 12.5",
  again: "M13 8a5 5 0 1 1-1.6-3.7L13 6M13 3v3h-3",
  add: "M8 3v10M3 8h10",
  file: "M9 2H4v12h8V5L9 2v3h3",
};

/** Decoration only: the text beside it says the same. */
export function Icon({ name }: { name: string }) {
  return (
    <svg className={`icon ${name}`} viewBox="0 0 16 16" aria-hidden>
      <path d={PATHS[name] ?? RING} />
    </svg>
  );
}
