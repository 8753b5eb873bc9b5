import { useEffect, useState } from "react";

/** For the example's own two routes. The client speaks to all of `ChatApp`'s. */
export async function json(url: string, body?: object) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(url, body && { method: "POST", headers, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** The JSON at `url`, fetched again whenever `version` changes. */
export function useJson<T>(url: string, version: unknown) {
  const [state, setState] = useState<{ value?: T; error?: string }>({});
  useEffect(() => {
    let isCurrent = true;
    json(url).then(
      (value) => isCurrent && setState({ value }),
      (error) => isCurrent && setState(({ value }) => ({ value, error: error.message })),
    );
    return () => void (isCurrent = false);
  }, [url, version]);
  return state;
}
